"""The `streamlens` command: thin calls into the library, each imported only when its command runs."""

import gc
import os
import signal
import sys
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

import streamlens as sl
from streamlens.errors import NothingRecognised, StreamlensError
from streamlens.findings import DIAGNOSES
from streamlens.options import Options
from streamlens.views.phrases import visible
from streamlens.views.summary import Summary

Command = Callable[..., Any]


def _options(command: Command) -> Command:
    """The library's options, as flags."""
    for option in reversed(fields(Options)):
        flag, about = "--" + option.name.replace("_", "-"), option.metadata
        if isinstance(option.default, bool):
            command = click.option(
                f"{flag}/--no-{flag[2:]}", default=option.default, show_default=True, help=about["help"]
            )(command)
        else:
            several = isinstance(option.default, tuple)
            command = click.option(flag, metavar=about["metavar"], multiple=several, help=about["help"])(command)
    return command


def _gates(command: Command) -> Command:
    fail_on = click.option(
        "--fail-on", type=click.Choice(["confirmed", "likely", "any"]), help="Exit 1 for a finding at least this sure."
    )
    require = click.option(
        "--require", type=click.Choice(list(DIAGNOSES)), multiple=True, help="Exit 2 if this diagnosis was not checked."
    )
    return fail_on(require(command))


_paths = click.argument("paths", metavar="PATH...", nargs=-1, required=True)
_output = click.option(
    "-o", "--output", metavar="DIR", required=True, type=click.Path(path_type=Path), help="Where to write."
)
_notebook = click.option(
    "--notebook",
    metavar="NAME_OR_PATH",
    default="triage",
    help="triage (the default), scheduler_gaps, quarantines, commit_budgets, or your own.",
)


def _say(text: str, error: bool = False) -> None:
    click.echo(visible(text), err=error)


def _gate(summary: Summary, fail_on: str | None, require: tuple[str, ...], name: str = "") -> int:
    status, why = summary.gate(fail_on, require)
    if why:
        _say(f"streamlens: {name}{why}", error=True)
    return status


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(sl.__version__, prog_name="streamlens")
def cli() -> None:
    """Explain silent scheduler gaps, misattributed quarantines and over-budget commits from their logs.

    Exit status: 0 ran; 1 findings at the --fail-on level; 2 bad usage, input refused or a run failed; 3 nothing recognised.
    """


@cli.command()
@_paths
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", "markdown", "junit"]),
    default="text",
    show_default=True,
    help="What to print.",
)
@_gates
@_options
def diagnose(paths: tuple[str, ...], form: str, fail_on: str | None, require: tuple[str, ...], **options: Any) -> int:
    """Print what went wrong, and why. A PATH is a folder, file, archive, glob, or - for standard input.

    Example: streamlens diagnose incident.zip --tz Europe/Warsaw
    """
    from streamlens.views import junit, markdown, text

    result = sl.diagnose(paths, **options)
    summary = Summary.of(result.bundle.redactor.text(Path(paths[0]).name or "bundle"), result)
    summary.error = None if result.recognised else text.nothing_recognised(result)
    forms: dict[str, Callable[[], str]] = {
        "text": lambda: text.to_text(result) if result.recognised or result.unread else "",
        "json": result.to_json,
        "markdown": lambda: markdown.to_ticket(result),
        "junit": lambda: junit.to_junit([summary]),
    }
    sys.stdout.buffer.write(forms[form]().encode(errors="replace"))
    sys.stdout.flush()
    if summary.error:
        raise (StreamlensError if result.unread else NothingRecognised)(summary.error)
    return _gate(summary, fail_on, require)


@cli.command()
@_paths
@_output
@_notebook
@_gates
@_options
def report(
    paths: tuple[str, ...], output: Path, notebook: str, fail_on: str | None, require: tuple[str, ...], **options: Any
) -> int:
    """Write report.html, report.ipynb, findings.json and postmortem.md.

    Example: streamlens report incident.zip -o out
    """
    summary = sl.report(paths, output, notebook, **options)
    for problem in summary.unread:
        _say(f"Not read in full: {problem}")
    _say(f"{summary.title}.")
    _say(f"Report: {output / 'report.html'}")
    return _gate(summary, fail_on, require)


@cli.command()
@click.argument("bundles", metavar="BUNDLE...", nargs=-1, required=True)
@_output
@_notebook
@click.option(
    "-j", "--jobs", type=click.IntRange(1), metavar="N", help="Reports made at once; one for each core by default."
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead.")
@click.option(
    "--timeout", metavar="DURATION", default="10m", show_default=True, help="Give up on one bundle after this long."
)
@_gates
@_options
def batch(
    bundles: tuple[str, ...], output: Path, notebook: str, fail_on: str | None, require: tuple[str, ...], **rest: Any
) -> int:
    """Write a report for each folder or archive, with index.html and junit.xml across them.

    Example: streamlens batch bundles/* -o reports --fail-on confirmed
    """
    from tqdm import tqdm

    from streamlens.views.fleet import headline

    done = []
    with tqdm(unit="bundle", leave=False, disable=not sys.stderr.isatty()) as bar:

        def on_done(summary: Summary, total: int) -> None:
            done.append(summary.name)
            if bar.disable:
                _say(
                    f"[{len(done)}/{total}] {summary.name}: {'FAILED, ' + summary.error if summary.error else summary.title}"
                )
            bar.total = total
            bar.update()

        summaries = sl.batch(bundles, output, notebook, on_done=on_done, **rest)
    _say(f"{headline(summaries)}. Index: {output / 'index.html'}")
    return max([_gate(summary, fail_on, require, f"{summary.name}: ") for summary in summaries])


@cli.command(context_settings={"ignore_unknown_options": True})
@click.argument("paths", metavar="[PATH...]", nargs=-1, type=click.UNPROCESSED)
@click.option(
    "-o",
    "--output",
    "--dir",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="Where the copies go; streamlens-notebooks/<bundle name> by default.",
)
@click.option("--port", type=int, help="JupyterLab's port.")
@_options
def lab(paths: tuple[str, ...], output: Path | None, port: int | None, **options: Any) -> None:
    """Open working copies of the notebooks in JupyterLab; with no PATH, on the sample incidents.

    Other flags go to JupyterLab. Example: streamlens lab incident/ --no-browser
    """
    from streamlens.reports.lab import working_copies

    flags = [word for word in paths if word.startswith("-")] + ([f"--port={port}"] if port else [])
    folder, kept = working_copies([word for word in paths if not word.startswith("-")], output, Options.of(**options))
    _say(f"Notebooks: {folder}" + (f" (kept as they were, parameters and all: {', '.join(kept)})" if kept else ""))
    os.chdir(folder)
    os.execv(
        sys.executable, [sys.executable, "-m", "jupyterlab", "--LabApp.default_url=/lab/tree/triage.ipynb", *flags]
    )


def main() -> None:
    """Run a command. Whatever the user got wrong is one line, never a traceback."""
    gc.disable()  # a command is short, and collecting as it imports would only slow it
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # so that runners and spools are cleared
    try:
        status = cli(standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message(), err=True)
        status = 2
    except click.ClickException as error:
        _say(f"streamlens: {error.format_message()}", error=True)
        status = 2
    except StreamlensError as error:
        _say(f"streamlens: {error}", error=True)
        status = error.status
    except click.Abort:
        status = 128 + signal.SIGINT
    except MemoryError:
        _say("streamlens: out of memory; pass a part of the bundle", error=True)
        status = 2
    sys.exit(status)
