"""Users' own formats, defined in TOML. A definition is data: nothing in it is run."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from streamlens.errors import StreamlensError
from streamlens.formats import plain
from streamlens.formats.base import MESSAGE, Format
from streamlens.options import check_names
from streamlens.sources import stamps
from streamlens.tables import OWN, REQUIRED, Tables

_KEYS = {"name": str, "table": str, "sample": str, "regex": str, "fields": dict, "values": dict, "stamp_format": str}


def read_definitions(path: str) -> list[Format]:
    """The formats in one file, each checked against its sample line."""
    import tomllib

    name = Path(path).name
    try:
        document = tomllib.loads(Path(path).expanduser().read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise StreamlensError(f"formats: cannot read {name}: {error.strerror}") from None
    except ValueError as error:
        raise StreamlensError(f"formats: {name} is not valid TOML: {error}") from None
    entries = document.get("format")
    if set(document) != {"format"} or not isinstance(entries, list) or not all(isinstance(e, dict) for e in entries):
        raise StreamlensError(f"{name}: the file must consist of [[format]] sections")
    formats = []
    for place, entry in enumerate(entries, 1):
        try:
            formats.append(_format(entry))
        except StreamlensError as error:
            raise StreamlensError(f"{name}: format {entry.get('name', place)!r}: {error}") from None
    return formats


def _format(entry: dict[str, Any]) -> Format:
    check_names(entry, _KEYS, "key")
    for key, kind in _KEYS.items():
        if key in entry and not isinstance(entry[key], kind):
            raise StreamlensError(f"key {key!r} must be {'text' if kind is str else 'a table'}")
        if key in ("name", "table", "sample") and key not in entry:
            raise StreamlensError(f"key {key!r} is missing")
    if "regex" not in entry and "fields" not in entry:
        raise StreamlensError("key 'regex' or 'fields' is missing")
    table = entry["table"]
    check_names([table], REQUIRED, "value of key 'table':")
    columns = _columns(entry)
    if "stamp_format" in entry and "ts" in columns:
        zoned = re.search("%[:#]*z", entry["stamp_format"])
        parsed = columns["ts"].str.to_datetime(entry["stamp_format"], strict=False)
        columns["ts"] = parsed.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + ("Z" if zoned else ""))
    _check_sample(entry, columns)
    keys = [pl.escape_regex(f'"{str(path).split(".")[-1]}"') for path in entry.get("fields", {}).values()]
    needed = [key for column, key in zip(entry.get("fields", {}), keys, strict=True) if column in REQUIRED[table][-1:]]
    # Lines are picked before a collector's prefix is peeled, so the pattern cannot be held to their start.
    pattern = re.sub(r"\(\?P?<\w+>", "(?:", entry.get("regex", "")).removeprefix("^") or (needed or keys)[0]
    return replace(
        plain.table_format(table),
        name=entry["name"],
        parse=partial(_parse, table, columns),
        signature=f"(?:{pattern})",
        wanted=pattern,
        fallback=False,
        stamp=columns.get("ts"),
    )


def _columns(entry: dict[str, Any]) -> dict[str, pl.Expr]:
    """An expression for each column. The regex may match the message, or the line with its leading stamp."""
    columns: dict[str, pl.Expr] = {}
    if regex := entry.get("regex"):
        try:
            names = pl.Series([""]).str.extract_groups(regex).struct.fields if "(" in regex else []
            pl.Series([""]).str.contains(regex)
        except pl.exceptions.PolarsError as error:
            reason = re.search(r"error: (.*)", str(error).split("regex", 1)[-1].replace("parse error:", ""))
            raise StreamlensError(f"key 'regex' is not valid: {reason[1] if reason else 'check its syntax'}") from None
        stamped = pl.concat_str("outer", MESSAGE, separator=" ")
        line = pl.when(MESSAGE.str.contains(regex)).then(MESSAGE).when(stamped.str.contains(regex)).then(stamped)
        found = line.otherwise("text").str.extract_groups(regex).struct
        columns = {name: found.field(name) for name in names if not name.isdigit()}
        check_names(columns, OWN[entry["table"]], "group in key 'regex':")
    for key in ("fields", "values"):
        check_names(entry.get(key, {}), OWN[entry["table"]], f"column in key {key!r}:")
    for column, path in entry.get("fields", {}).items():
        if not re.fullmatch(r"[\w@ -]+(\.[\w@ -]+)*", str(path)):
            raise StreamlensError(f"key 'fields.{column}' must be a field's name, or a path such as job.id")
        columns[column] = MESSAGE.str.json_path_match("$" + "".join(f"['{part}']" for part in str(path).split(".")))
    return columns | {column: pl.lit(str(value)) for column, value in entry.get("values", {}).items()}


def _check_sample(entry: dict[str, Any], columns: dict[str, pl.Expr]) -> None:
    sample = pl.DataFrame({"message": [entry["sample"].strip("\n")]}).with_columns(text=MESSAGE, outer=pl.lit(""))
    if "regex" in entry and not sample["message"].str.contains(entry["regex"]).item():
        raise StreamlensError("key 'regex' does not match key 'sample'")
    try:
        found = sample.select(**{"ts": stamps.find(MESSAGE)} | columns)
    except pl.exceptions.PolarsError:
        raise StreamlensError("key 'stamp_format' is not a valid strftime format") from None
    for column in REQUIRED[entry["table"]]:
        if (column != "ts" or column in columns) and (column not in columns or found[column].is_null().all()):
            raise StreamlensError(f"key 'sample' gives no {column!r}, which the {entry['table']} table needs")
    if "ts" in columns and stamps.read(found["ts"])["wall"].is_null().all():
        raise StreamlensError(f"key 'sample' has the stamp {found['ts'].item()!r}, which needs key 'stamp_format'")


def _parse(table: str, columns: dict[str, pl.Expr], lines: pl.DataFrame) -> Tables:
    return plain.parse(table, lines.with_columns(message=pl.struct(**columns).struct.json_encode()))
