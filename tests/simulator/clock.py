"""Time stamps as the systems write them, and the moments at which scenarios take place."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from itertools import takewhile
from random import Random
from zoneinfo import ZoneInfo

from cronsim import CronSim

MINUTE, HOUR, DAY = 60, 3600, 86400
YEAR_START = datetime(2026, 1, 1, tzinfo=UTC).timestamp()
CLOCK_CHANGES = {
    "Europe/Warsaw": ("2026-03-29T01:00Z", "2026-10-25T01:00Z"),
    "Europe/London": ("2026-03-29T01:00Z", "2026-10-25T01:00Z"),
    "America/New_York": ("2026-03-08T07:00Z", "2026-11-01T06:00Z"),
    "Australia/Sydney": ("2026-04-04T16:00Z", "2026-10-03T16:00Z"),
}
ZONES = ("UTC", "UTC", "Asia/Kolkata", *CLOCK_CHANGES)


def some_time(rng: Random) -> float:
    return YEAR_START + rng.uniform(0, 365 * DAY)


def setting(rng: Random, span: float) -> tuple[ZoneInfo, float]:
    """A zone and a start. Where the zone has clock changes, half of all spans take one in."""
    zone = rng.choice(ZONES)
    if zone in CLOCK_CHANGES and rng.random() < 0.5:
        change = datetime.fromisoformat(rng.choice(CLOCK_CHANGES[zone])).timestamp()
        return ZoneInfo(zone), change - rng.uniform(0.1, 0.9) * span
    return ZoneInfo(zone), some_time(rng)


def spread(rng: Random, start: float, end: float, count: int) -> list[float]:
    """Moments in order, each early in its own share of the span, so that what starts at one is over by the next."""
    share = (end - start) / max(count, 1)
    return [start + share * (index + rng.uniform(0, 0.3)) for index in range(count)]


def slots(expression: str, zone: ZoneInfo, start: float, end: float) -> Iterator[float]:
    """When a cron expression is due, with Debian's handling of clock changes."""
    due = (moment.timestamp() for moment in CronSim(expression, datetime.fromtimestamp(start, zone)))
    return takewhile(lambda at: at < end, (at for at in due if at > start))


@lru_cache(maxsize=64)
def _minute(minute: int, zone: ZoneInfo | None) -> tuple[str, str, str]:
    moment = datetime.fromtimestamp(minute * MINUTE, zone or UTC)
    text = moment.isoformat()
    return text[:10], text[11:16], text[19:]


def parts(at: float, zone: ZoneInfo | None = None) -> tuple[str, str, str, str]:
    """Date, time of day, milliseconds and offset. Cached by the minute, as the benchmarks write millions."""
    minute, millis = divmod(int(at * 1000), 60_000)
    date, time, offset = _minute(minute, zone)
    digits = str(100_000 + millis)
    return date, f"{time}:{digits[1:3]}", digits[3:], offset


def iso(at: float) -> str:
    date, time, millis, _ = parts(at)
    return f"{date}T{time}.{millis}Z"


def python_stamp(at: float, zone: ZoneInfo | None = None) -> str:
    date, time, millis, _ = parts(at, zone)
    return f"{date} {time},{millis}"


def rsyslog_stamp(at: float, zone: ZoneInfo | None = None) -> str:
    date, time, millis, offset = parts(at, zone)
    return f"{date}T{time}.{millis}{int(at * 1e6) % 1000:03}{offset}"


def short_iso(at: float, zone: ZoneInfo | None = None) -> str:
    date, time, _, offset = parts(at, zone)
    return f"{date}T{time}{offset}"


def traditional_stamp(at: float, zone: ZoneInfo | None = None) -> str:
    return ctime(at, zone)[4:19]


def ctime(at: float, zone: ZoneInfo | None = None) -> str:
    return datetime.fromtimestamp(at, zone or UTC).ctime()
