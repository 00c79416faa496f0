"""The schema of each table. `docs/tables.md` explains every column."""

from collections.abc import Mapping

import polars as pl

TIME = pl.Datetime("us", "UTC")
Columns = Mapping[str, pl.DataType]
Tables = dict[str, pl.DataFrame]

TEXT, INT, FLOAT, FLAG = pl.String(), pl.Int64(), pl.Float64(), pl.Boolean()

# A commit that lands first time within this is routine: it is counted, but only parsed when someone asks for it.
ROUTINE_MS = 100

# Where a row came from. `log` names its writer: a rotated set of files, or one service within a collector's file.
ORIGIN: Columns = {"file": TEXT, "line": INT, "scope": TEXT, "log": TEXT, "text": TEXT}

OWN: dict[str, Columns] = {
    "events": {"ts": TIME, "host": TEXT, "program": TEXT, "level": TEXT},
    "runs": {
        "ts": TIME,
        "job": TEXT,
        "outcome": TEXT,
        "name": TEXT,
        "project": TEXT,
        "instance": TEXT,
        "began": TIME,
        "duration_s": FLOAT,
        "revision": TEXT,
        "lock": TEXT,
        "host": TEXT,
        "user": TEXT,
        "pid": INT,
        "utc_offset_s": INT,
        "detail": TEXT,
    },
    "schedules": {
        "job": TEXT,
        "interval_s": FLOAT,
        "cron": TEXT,
        "basis": TEXT,
        "name": TEXT,
        "project": TEXT,
        "revision": TEXT,
        "enabled": FLAG,
        "last_run": TIME,
        "stuck_since": TIME,
        "ts": TIME,
    },
    "locks": {
        "ts": TIME,
        "lock": TEXT,
        "state": TEXT,
        "pid": INT,
        "path": TEXT,
        "host": TEXT,
        "guards": TEXT,
        "about": TEXT,
    },
    "processes": {
        "ts": TIME,
        "event": TEXT,
        "pid": INT,
        "program": TEXT,
        "host": TEXT,
        "user": TEXT,
        "age_s": FLOAT,
        "state": TEXT,
        "cpu": FLOAT,
        "own": FLAG,
        "cut": FLAG,
    },
    "deliveries": {
        "ts": TIME,
        "stream": TEXT,
        "event": TEXT,
        "attempt": INT,
        "queue": TEXT,
        "pid": INT,
        "duration_s": FLOAT,
        "detail": TEXT,
    },
    "quarantines": {
        "ts": TIME,
        "stream": TEXT,
        "kind": TEXT,
        "strikes": INT,
        "stated_reason": TEXT,
        "queue": TEXT,
        "pid": INT,
        "basis": TEXT,
    },
    "store_failures": {
        "ts": TIME,
        "operation": TEXT,
        "costs_strike": FLAG,
        "presumed": FLAG,
        "pid": INT,
        "error": TEXT,
    },
    "breaker": {
        "ts": TIME,
        "failures_total": FLOAT,
        "instance": TEXT,
        "state": TEXT,
        "consecutive_failures": FLOAT,
        "successes_total": FLOAT,
        "guards_store": FLAG,
    },
    "commit_attempts": {
        "ts": TIME,
        "commit_id": TEXT,
        "outcome": TEXT,
        "attempt": INT,
        "duration_ms": FLOAT,
        "database": TEXT,
        "table": TEXT,
        "link": INT,
        "thread": TEXT,
        "origin": TEXT,
        "budget_ms": FLOAT,
        "request_id": TEXT,
        "key": TEXT,
        "holder": TEXT,
        "basis": TEXT,
    },
    "settings": {"name": TEXT, "value": FLOAT, "basis": TEXT, "note": TEXT, "ts": TIME},
    "sources": {
        "format": TEXT,
        "status": TEXT,
        "lines": INT,
        "recognised": INT,
        "rejected": INT,
        "skipped": INT,
        "start": TIME,
        "end": TIME,
        "zone": TEXT,
        "note": TEXT,
    },
}

SCHEMAS = {name: pl.Schema({**columns, **ORIGIN}) for name, columns in OWN.items()}

# The tables that formats fill, and the columns without which a row says nothing.
REQUIRED = {
    "runs": ("ts", "job"),
    "schedules": ("job",),
    "locks": ("lock",),
    "processes": ("event",),
    "deliveries": ("event",),
    "quarantines": ("stream",),
    "store_failures": ("error",),
    "breaker": ("ts", "failures_total"),
    "commit_attempts": ("commit_id", "outcome"),
    "settings": ("name", "value"),
}


def conform(table: str, frame: pl.DataFrame) -> pl.DataFrame:
    """Exactly the table's columns; those the frame lacks are null."""
    present = set(frame.columns)
    return frame.select(
        (pl.col(name).cast(dtype, strict=False) if name in present else pl.lit(None, dtype).alias(name))
        for name, dtype in SCHEMAS[table].items()
    )


def empty(table: str) -> pl.DataFrame:
    """The table with no rows."""
    return pl.DataFrame(schema=SCHEMAS[table])
