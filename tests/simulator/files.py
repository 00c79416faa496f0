"""Files that every model writes: logs in time order, JSON documents and `ps` listings."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from math import inf
from operator import itemgetter
from pathlib import Path
from zoneinfo import ZoneInfo

from .clock import DAY, ctime, short_iso

compact = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


def write(path: Path, lines: Iterable[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def write_json(path: Path, document: object) -> None:
    write(path, [json.dumps(document, indent=2)])


class Log:
    """Records added in any order and written in time order."""

    def __init__(self) -> None:
        self.records: list[tuple[float, str]] = []

    def add(self, at: float, text: str) -> None:
        self.records.append((at, text))

    def in_order(self, until: float = inf) -> list[tuple[float, str]]:
        return sorted((record for record in self.records if record[0] <= until), key=itemgetter(0))

    def latest(self, until: float = inf) -> float:
        return max((at for at, _ in self.records if at <= until), default=0.0)

    def save(self, path: Path, until: float = inf) -> None:
        if records := self.in_order(until):
            write(path, (text for _, text in records))


@dataclass
class Process:
    pid: int
    command: str
    started: float
    stopped: float = inf
    state: str = "Ss"


def write_ps(path: Path, at: float, zone: ZoneInfo, processes: list[Process]) -> None:
    """The output of `date -Is; ps -eo pid,ppid,lstart,stat,pcpu,args` at that moment."""
    listed = [process for process in processes if process.started <= at < process.stopped]
    if all(process.pid != 1 for process in processes):
        boot = min(process.started for process in processes) - DAY
        listed[:0] = [Process(1, "/sbin/init", boot), Process(288, "sshd: /usr/sbin/sshd -D [listener]", boot + 4)]
    listed.append(Process(3_999_001, "ps -eo pid,ppid,lstart,stat,pcpu,args", at, state="R+"))
    rows = [f"{p.pid:7} {int(p.pid > 1):7} {ctime(p.started, zone)} {p.state:4}  0.1 {p.command}" for p in listed]
    write(path, [short_iso(at, zone), "    PID    PPID                  STARTED STAT %CPU COMMAND", *rows])
