"""A table's rows in time order, for asking what happened just before or after a moment."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import polars as pl

Row = SimpleNamespace
"""A row's columns as attributes, and `t`: its time in seconds since the epoch."""

SECONDS = pl.col("ts").dt.epoch("us") / 1e6
NEVER = float("inf")


def rows(frame: pl.DataFrame) -> list[Row]:
    """Every row, as an object. For the few that matter, never for a whole log."""
    return [Row(**row) for row in frame.with_columns(t=SECONDS).iter_rows(named=True)]


class Timeline:
    """Rows sorted once and then found by bisection, so that a flood costs no more for each question than a trickle.

    With `by`, each question is asked of the rows with those values: `timeline.first(start, end, "app-1.log")`.
    """

    def __init__(self, frame: pl.DataFrame, *by: str) -> None:
        self._source, self._by = frame, by
        self._made: dict[int, Row] = {}

    @cached_property
    def _index(self) -> tuple[pl.DataFrame, list[int], list[float], dict[tuple[Any, ...], tuple[int, int]]]:
        keys = self._source.select(*self._by, t=SECONDS).with_row_index().drop_nulls("t")
        keys = keys.sort(*self._by, "t", maintain_order=True)
        ranges = {(): (0, keys.height)}
        if self._by:
            bounds = keys.with_row_index("place").group_by(self._by).agg(pl.col("place").first(), pl.len())
            ranges = {tuple(key): (low, low + size) for *key, low, size in bounds.iter_rows()}
        return self._source, keys["index"].to_list(), keys["t"].to_list(), ranges

    def _span(self, start: float, end: float, key: tuple[Any, ...]) -> range:
        if self._source.is_empty():
            return range(0)
        _, _, times, ranges = self._index
        low, high = ranges.get(key, (0, 0))
        return range(bisect_left(times, start, low, high), bisect_right(times, end, low, high))

    def _row(self, place: int) -> Row:
        if place not in self._made:
            frame, order, times, _ = self._index
            self._made[place] = Row(**frame.row(order[place], named=True) | {"t": times[place]})
        return self._made[place]

    def count(self, start: float, end: float, *key: Any) -> int:
        """How many rows lie from start to end, both included."""
        return len(self._span(start, end, key))

    def between(self, start: float, end: float, *key: Any, backwards: bool = False) -> Iterator[Row]:
        """Those rows, made only as they are asked for."""
        span = self._span(start, end, key)
        return map(self._row, reversed(span) if backwards else span)

    def first(self, start: float, end: float, *key: Any) -> Row | None:
        """The earliest of them."""
        return next(self.between(start, end, *key), None)

    def last(self, start: float, end: float, *key: Any) -> Row | None:
        """The latest of them."""
        return next(self.between(start, end, *key, backwards=True), None)
