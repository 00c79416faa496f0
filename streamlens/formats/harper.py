"""Harper: `hdb.log`, its config, and the commit trace that `docs/collecting-evidence.md` defines.

2027-01-03T14:08:30.678Z [http/1] [warn]: Error: After 40 retries, unable to commit transaction, ...
{"ts":"2027-01-03T14:05:28.088Z","commit_id":"c0ae","attempt":1,"outcome":"busy","duration_ms":0.69,"link":0,...}
"""

import re

import polars as pl

from streamlens import words
from streamlens.formats.base import MESSAGE, Format, Row, document_rows, fields_of, number, row
from streamlens.formats.plain import COMMIT_ROUTINE, parse_commits
from streamlens.patterns import classify, grab, has
from streamlens.systems import System
from streamlens.tables import Tables

_DEFAULT_BUDGET_S = 45
_HOLDER = (
    "Look for what holds the write intent: the log names the waiter, never the holder, which may be in another "
    "database. `Long-lived RocksDB transaction` lines are the lead."
)
_BUDGET = "A caller can only raise its budget, and the time spent staging writes is not counted in it."
_RETRYABLE = "Make clients obey `retryable`, not the 503 status."
_UPGRADE = "Upgrade to a release with pull request 2459, which abandons a conflicting commit at the budget."

HARPER = System(
    "Harper",
    "commit_budget",
    defaults={"budget_s": _DEFAULT_BUDGET_S},
    advice={
        "retried_past_budget": (_UPGRADE, _HOLDER, _BUDGET),
        "waited_past_budget": ("Upgrade to rocksdb-js 2.8 or later, which wakes a parked commit every 5 s.", _HOLDER),
        "abandoned_at_budget": (f"Nothing landed, so these requests are safe to retry. {_RETRYABLE}", _HOLDER, _BUDGET),
        "abandoned_partial": (
            "Reconcile the half-landed requests by hand; they are not safe to retry.",
            _RETRYABLE,
            _HOLDER,
            _BUDGET,
        ),
        "unsafe_replay": ("Look in {subject} for records written twice, and undo the repeats.", _RETRYABLE),
        "wedged": (
            "Restart the process if the thread still sheds writes; the shed requests wrote nothing and can be retried.",
            "Upgrade to rocksdb-js 2.8 or later, which no longer parks a commit without limit.",
            _HOLDER,
        ),
        "source_apply_exempt": (
            "Source-applied writes obey neither the budget nor the retry cap, by design. Check replication lag.",
            _HOLDER,
        ),
        "unknown": (_UPGRADE,),
    },
    fetch={
        "timing": "a commit trace (see Collecting evidence), the client's own timing, or hdb.log at level debug",
        "budget": "harper-config.yaml, for storage.maxTransactionQueueTime",
        "quiet": "hdb.log has no line for a commit that is slow and then lands; a commit trace would show those",
    },
)

_OUTCOMES = {
    "waiting": "a commit has been outstanding for",
    "abandoned": "Abandoning a write transaction|Commit was in conflict with ongoing writes for",
    "exhausted": r"After \d+ (?:coordinated )?retries, unable to commit",
    "shed": "Outstanding write transactions have too long",
    "conflict": r"Source-applied transaction \S+ still in conflict|: (?:coordinated retry|retrying) \d+ \d+$",
}
_MESSAGES = "|".join(_OUTCOMES.values())
_START = "Harper(?:DB)? successfully started"
_ASIDES = "Maximum log buffer rate reached|Transaction was open too long"


def _parse_log(lines: pl.DataFrame) -> Tables:
    outcome, thread, table = pl.col("outcome"), pl.col("thread"), pl.col("table")
    told = lines.with_columns(outcome=classify(MESSAGE, _OUTCOMES)).filter(outcome.is_not_null())
    told = told.filter(~has(MESSAGE, r"^\s|^caused by")).with_columns(
        thread=grab(MESSAGE, r"\[(\w+(?:/\d+)?)\] \[\w+\]").fill_null("?"),
        duration_ms=number(MESSAGE, r" for (\d+)ms"),
        budget_ms=number(MESSAGE, r"(\d+)ms limit"),
        attempt=number(MESSAGE, r"(?:across|[aA]fter) (\d+) ", r" \d+ (\d+)$") + (outcome == "exhausted").cast(pl.Int8),
        database=grab(MESSAGE, r"from table: ([^\s.?]+)\."),
        table=grab(MESSAGE, r"from table: [^\s.]+\.([^\s,/?]+?)(?:[/,\s]|\. |\.?$)"),
        origin=pl.when(has(MESSAGE, "Source-applied")).then(pl.lit("source_apply")),
        # Only the logged line and the HTTP body say whether an earlier database had landed; the thrown error does not.
        link=pl.when(has(MESSAGE, r'not retryable|"retryable": ?false'))
        .then(1)
        .when(has(MESSAGE, r'Abandoning.*waiting further|"retryable": ?true'))
        .then(0),
        native=grab(MESSAGE, r"(?:Source-applied transaction|retry|retrying) (\d+) "),
    )
    timed = pl.col("duration_ms").is_not_null()
    began = pl.col("ts") - pl.duration(milliseconds="duration_ms")
    # One commit may be reported as stuck, as abandoned and as a thrown error: all give the same start.
    anew = (began.diff().dt.total_milliseconds() > 100) | (thread != thread.shift())
    # The line that names the table is written once a second at most; an error just after it is the same contention.
    named = pl.when(table.is_not_null())
    recent = (pl.col("ts") - named.then("ts").forward_fill().over("thread")).dt.total_milliseconds() <= 1000
    totals = (
        told.filter(timed)
        .sort("ts", maintain_order=True)
        .with_columns(pl.when(recent).then(pl.col("database", "table").forward_fill().over("thread")))
        .sort("log", "thread", began, maintain_order=True)
        .with_columns(commit_id=pl.format("logged {}", anew.fill_null(True).cum_sum()), basis=pl.lit("total"))
    )
    limits = totals.filter(pl.col("budget_ms").is_not_null()).sort("budget_ms").unique("file", keep="first")
    notes = classify(
        MESSAGE,
        {
            "The log was throttled, so entries were lost and counts are lower bounds.": "Maximum log buffer",
            "A transaction was open too long. That is storage.maxTransactionOpenTime, not the budget.": "open too long",
        },
    )
    asides = lines.with_columns(note=notes).drop_nulls("note").unique("note", keep="first", maintain_order=True)
    settings = [
        limits.with_columns(name=pl.lit("budget_s"), value=pl.col("budget_ms") / 1000, basis=pl.lit("logged")),
        asides.with_columns(name=pl.lit("remark"), value=0),
    ]
    return {
        "commit_attempts": pl.concat([totals, _sightings(told.filter(~timed))], how="diagonal_relaxed"),
        "processes": lines.filter(has(MESSAGE, _START)).with_columns(event=pl.lit("start")),
        "settings": pl.concat(settings, how="diagonal_relaxed"),
    }


def _sightings(told: pl.DataFrame) -> pl.DataFrame:
    """Lines with no duration. Retries are linked by transaction id, and the cap's error to the retry before it."""
    ts, native, attempt, outcome = pl.col("ts"), pl.col("native"), pl.col("attempt"), pl.col("outcome")
    writer = ["log", "thread"]
    late = pl.when(attempt >= 39, native.is_not_null())
    follows = (ts - late.then(ts).forward_fill().over(writer)).dt.total_seconds() <= 6
    repeated = (outcome == "exhausted") & (ts.diff().over(*writer, "outcome").dt.total_milliseconds() < 5)
    linked = (
        told.sort("ts", maintain_order=True)
        .filter(~repeated.fill_null(False))  # the operations API of older builds logs each error twice
        .with_columns(
            native=pl.when(outcome == "exhausted", follows)
            .then(late.then(native).forward_fill().over(writer))
            .otherwise(native)
        )
    )
    turn = (attempt.diff() < 0).fill_null(False).cum_sum().over(*writer, "native")
    return linked.with_columns(
        commit_id=pl.coalesce(
            pl.format("{} transaction {}.{}", "thread", native, turn), pl.format("seen {}", pl.int_range(pl.len()))
        ),
        basis=pl.lit("sighting"),
    )


def _budget(value: str) -> tuple[float, str | None]:
    """Harper takes the leading number as seconds, and scales it by the last character alone."""
    figure = re.match(r"\d+(?:\.\d+)?", value)
    if not figure or not float(figure[0]):
        return _DEFAULT_BUDGET_S, None
    scale = {"m": 60, "h": 3600, "H": 3600, "d": 86_400, "D": 86_400, "M": 30 * 86_400}.get(value[-1], 1)
    seconds = min(float(figure[0]) * scale, 1e10)
    if value.endswith("ms") or (value == figure[0] and seconds >= 1000):
        size = f"{seconds / 3600:.3g} hours" if seconds >= 3600 else words.duration(seconds)
        meant = f"If milliseconds were meant, write {seconds / 1000:g}s."
        return seconds, f"maxTransactionQueueTime is typed as {value}, which Harper reads as seconds: {size}. {meant}"
    return seconds, None


def _config(name: str, text: str) -> list[Row] | None:
    marked = re.search(r"^(rootPath|operationsApi):|maxTransactionQueueTime[\"']?:", text, re.MULTILINE)
    if variable := re.search(r"STORAGE_MAXTRANSACTIONQUEUETIME[=:] ?[\"']?([\w.]*)", text):
        value = variable[1]
    elif marked or re.search(r"harper(db)?-config\.ya?ml", name):
        import yaml

        try:
            config = yaml.load(text, yaml.BaseLoader)  # every scalar stays text, as Harper's own parsing needs
            value = str(config.get("storage", {}).get("maxTransactionQueueTime", ""))[:40]
        except (yaml.YAMLError, AttributeError, RecursionError):
            return None
    else:
        return None
    seconds, note = _budget(value)
    quoted = f"storage.maxTransactionQueueTime: {value}" if value else "storage.maxTransactionQueueTime is not set"
    basis = "stated" if value else "default"
    return [row("settings", name="budget_s", value=seconds, basis=basis, note=note, text=quoted)]


FORMATS = (
    Format(
        "harper",
        HARPER,
        _parse_log,
        signature=r"\[(?:main|http|job)(?:/\d+)?\] \[(?:trace|debug|info|warn|error|fatal|notify)\]"
        "|retries, unable to commit transaction|Commit was in conflict with ongoing writes",
        wanted=f"{_MESSAGES}|{_START}|{_ASIDES}",
    ),
    Format(
        "commit trace",
        HARPER,
        parse_commits,
        columns=("ts", "commit_id", "attempt", "outcome", "duration_ms", "thread", "origin"),
        signature=r'"commit_id".*"origin": ?"(?:request|source_apply|background)"',
        fields={"ts": pl.String(), **fields_of("commit_attempts")},
        routine=COMMIT_ROUTINE,
        routine_table="commit_attempts",
    ),
    Format("harper config", HARPER, document_rows, role="config", document=_config),
)
