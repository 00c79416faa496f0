"""Count once what two files both hold: a copy, or the part of a log that its rotated twin repeats."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

import polars as pl

from streamlens.loading.reader import Dated
from streamlens.loading.scopes import Grouping, Span
from streamlens.tables import TIME

_file, _ts = pl.col("file"), pl.col("ts")
_SCHEMA = {
    "file": pl.String,
    "twin": pl.String,
    "as_log": pl.String,
    "to_line": pl.Int64,
    "to_time": TIME,
    "whole": bool,
}


class Overlaps:
    """Which lines repeat another file's, and which files turn out to have the same writer, or different ones."""

    def __init__(self, dated: Dated, scopes: Sequence[Grouping], spans: Mapping[str, Span]) -> None:
        found = [pl.DataFrame(schema=_SCHEMA)]
        homes = {(source.name, s.system): source for s in scopes for source in s.own}
        scope_of = {(source.name, s.system): s.name for s in scopes for source in s.own}
        for kind, lines in dated.items():
            files = lines["file"].unique() if kind and not kind.document else []
            if kind and len(files) > 1:
                known = [
                    (
                        name,
                        scope_of.get((name, kind.system), ""),
                        *spans.get(name, (None, None)),
                        source.lines if source else 0,
                    )
                    for name in files
                    for source in [homes.get((name, kind.system))]
                ]
                schema = {"file": pl.String, "scope": pl.String, "start": TIME, "end": TIME, "size": pl.Int64}
                found.append(_twins(lines, pl.DataFrame(known, schema, orient="row")))
        self._files = pl.concat(found).unique("file", keep="first", maintain_order=True)

    @property
    def notes(self) -> dict[str, tuple[bool, str]]:
        """For each file that repeats another: whether wholly, and which."""
        return {
            file: (whole, twin) for file, twin, whole in self._files.drop_nulls("twin")["file", "twin", "whole"].rows()
        }

    def once(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows without the repeated ones, and under their writer's name."""
        if self._files.is_empty():
            return rows
        repeated = pl.col("whole") | (pl.col("line") <= pl.col("to_line")) | (_ts < pl.col("to_time"))
        log = pl.col("log")
        return (
            rows.join(self._files, on="file", how="left", maintain_order="left")
            .filter(~repeated.fill_null(False))
            .with_columns(
                pl.when(~log.str.contains(" | ", literal=True))
                .then(pl.coalesce("as_log", log))
                .otherwise(log)
                .alias("log")
            )
            .select(rows.columns)
        )


def _twins(lines: pl.DataFrame, files: pl.DataFrame) -> pl.DataFrame:
    """A file repeats those that began before it if, for as long as they last, it says nothing that they do not."""
    files = files.sort("start", "size", _file.str.len_chars(), "file", descending=[False, True, False, False])
    rank, owner = pl.col("rank"), pl.col("owner")
    ranked = files.with_row_index("rank")
    told = (
        lines.lazy()
        .join(ranked.lazy(), on="file")
        .filter(pl.col("stamped") | pl.col("start").is_null())
        .select(
            "file",
            "line",
            "log",
            "ts",
            "wanted",
            "rank",
            "end",
            key=pl.struct("scope", "host", "message", _ts.dt.truncate("1s")).hash(),
        )
        .with_columns(owner=rank.min().over("key"))
        .with_columns(shared=owner != rank)
        .with_columns(until=pl.when("shared").then(pl.lit(ranked["end"]).gather(owner)).max().over("file"))
    )
    shared = pl.col("shared")
    differs = ~shared & (pl.col("wanted") | (pl.col("line") <= 3)) & (_ts < pl.col("until")).fill_null(_ts.is_null())
    summary = (
        told.group_by("file")
        .agg(
            pl.col("log", "until", "rank", "end").first(),
            start=_ts.min(),
            owner=owner.filter(shared).max(),
            to_line=pl.col("line").filter(shared).max(),
            repeats=shared.sum() > 20 * differs.sum(),
            whole=shared.all(),
        )
        .sort("rank")
        .collect()
    )
    logs = dict(summary["rank", "log"].rows())
    ends: dict[str, object] = {}
    rows = []
    for file in summary.iter_rows(named=True):
        if file["repeats"]:
            logs[file["rank"]] = log = logs[file["owner"]]
            whole = file["whole"] or (file["until"] is not None and file["end"] < file["until"])
            rows.append((file["file"], ranked["file"][file["owner"]], log, file["to_line"], file["until"], whole))
        elif file["start"] and (end := ends.get(file["log"])) and end > file["start"] + timedelta(seconds=15):
            # `worker.1.log` and `worker.2.log`, written at the same time, are two workers and not a rotation.
            rows.append((file["file"], None, file["file"], None, None, False))
        ends[file["log"]] = file["end"]
    return pl.DataFrame(rows, _SCHEMA, orient="row")
