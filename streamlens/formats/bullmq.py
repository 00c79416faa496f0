"""BullMQ and Bull: an application's log of worker events, failed-job exports, and the Redis log.

BullMQ has no log of its own. What is relied on is its fixed error texts, and a job id beside an event's name.

{"level":40,"time":1798984870868,"pid":11777,"queue":"emails","jobId":"15","msg":"job stalled"}
"""

from dataclasses import replace

import polars as pl

from streamlens.formats.base import MESSAGE, SAID, TEXT_LINE, Format, decoded, number, with_said
from streamlens.patterns import classify, grab, has
from streamlens.sources import stamps
from streamlens.systems import System
from streamlens.tables import INT, TEXT, Tables

_RETRY = "`for (const id of {streams}) await (await queue.getJob(id)).retry()`"

BULLMQ = System(
    "BullMQ",
    "quarantine",
    unit="job",
    defaults={"lease_s": 30},
    advice={
        "store_failure": (
            f"The handler may have finished on each run, so check for side effects. Then retry with {_RETRY}.",
            "Find why Redis was unreachable. A longer lockDuration only helps if it outlasts the outage.",
        ),
        "lease_loss": (
            "Stop the handler from blocking the event loop (use a sandboxed processor), or raise lockDuration.",
            f"Each run may have finished, so check for side effects. Then retry with {_RETRY}.",
        ),
        "worker_crash": (
            "Find what ends the worker on this job, such as its memory use. A longer lockDuration will not help.",
            f"Then retry with {_RETRY}.",
        ),
        "handler_error": (f"Fix the handler's error, then retry with {_RETRY}.",),
        "non_retryable": (f"Correct the job or the handler that refused it, then retry with {_RETRY}.",),
    },
    fetch={
        "attempts": "every worker's log with its start, the `active`, `stalled`, `failed` and `error` events, and each "
        "handler's duration (see Collecting evidence), and the Redis log"
    },
)

_STALLED = "job (?:stalled|started) more than"
_LOCK = "Missing lock for job|Lock mismatch for job|could not renew lock for job"
_STORE = (
    r"ECONNREFUSED|ETIMEDOUT|ECONNRESET|EPIPE|ENOTFOUND|EAI_AGAIN|MaxRetriesPerRequest|READONLY You|OOM command"
    r"|LOADING Redis|Connection is closed"
)
_CRASH = "JavaScript heap out of memory"
_ID = r"([\w:.-]*\w)"
_IDS = (
    rf"(?:lock|mismatch) for job {_ID}",
    rf"""(?i)\bjob[_. -]?id\\?["']?[:= ] ?\\?["']?{_ID}""",
    rf"""job"?: ?\{{[^{{}}]*?\bid"?: ?["']?{_ID}""",
    rf"""(?i)\bjob"?[=:] ?"?{_ID}""",
    r"(?i)\bjob #?([\w:.-]*\d[\w-]*)",
    rf"""\bid"?[=:] ?["']?{_ID}""",
    r"#(\d+)",
)
_EVENTS = {
    "lease_expired": _LOCK,
    "handler_error": rf"(?i)\bfailed\b|{_STALLED}",
    "stalled": r"(?i)\bstalled\b",
    "handler_done": r"(?i)handler.{0,12}(?:finished|done|returned|ended)|(?:finished|done).{0,12}handler",
    "acked": r"(?i)\b(?:completed?|succeeded)\b",
    "claimed": r"(?i)\b(?:active|processing|started|starting|picked|running)\b",
}
_TROUBLE = rf"{_LOCK}|{_STORE}|{_CRASH}|[Ss]talled|STALLED|[Ff]ailed|FAILED|[Ll]istening|[Ww]orker|lockDuration|SIG"
_JOB_EVENT = (
    r"[Jj]ob(?:Id|_id|\x22| |=).{0,120}\b(?:active|completed|stalled)\b"
    r"|(?:active|completed|stalled)\b.{0,80}[Jj]ob_?[Ii]d|Processing job"
)


def _kind(reason: pl.Expr, error: pl.Expr) -> pl.Expr:
    """UnrecoverableError marks stalls too, so the message is tested first."""
    unrecoverable = pl.when(has(error, "UnrecoverableError")).then(pl.lit("non_retryable"))
    return (
        pl.when(has(reason, _STALLED)).then(pl.lit("no_progress")).otherwise(unrecoverable.otherwise(pl.lit("errors")))
    )


def _parse_log(lines: pl.DataFrame) -> Tables:
    event, stream, attempt = pl.col("event"), pl.col("stream"), pl.col("attempt")
    lines = with_said(lines.filter(~has(MESSAGE, r"^\s+at ")))
    named = pl.concat_str(grab(MESSAGE, r'"event": ?"(\w+)"'), SAID, separator=" ", ignore_nulls=True)
    seconds = pl.coalesce(
        number(MESSAGE, r'(?i)(?:duration|elapsed|took)_?ms"?[:=] ?([\d.]+)', r"([\d.]+) ?ms\b") / 1000,
        number(SAID, r"(?:in|after|took) ([\d.]+) ?s\b"),
    )
    lines = lines.with_columns(
        stream=grab(MESSAGE, *_IDS),
        queue=grab(MESSAGE, r'(?i)queue(?:_?name)?"?[:=] ?"?([\w.:-]+)'),
        event=pl.when(has(MESSAGE, _LOCK)).then(pl.lit("lease_expired")).otherwise(classify(named, _EVENTS)),
        attempt=number(MESSAGE, r'(?i)attempts_?made"?[:=] ?(\d+)', r"(?i)attempt[ =](\d+)"),
        allowed=number(MESSAGE, r'(?i)(?:"attempts|max_?attempts)"?[:=] ?(\d+)', r"(?i)attempt[ =]\d+(?:/| of )(\d+)"),
        detail=grab(
            MESSAGE, r'"(?:err|error)": ?\{[^{}]*?"message": ?"([^"]*)', r'(?:err|error|[rR]eason)"?[:=] ?"([^"]*)'
        ).fill_null(SAID),
        duration_s=seconds,
        execution=grab(MESSAGE, r"(?i)execution(?: id:)? (\d+)"),
    )
    # n8n names a failure by its own execution id, having paired that with the job's when it began.
    by_execution = stream.drop_nulls().first().over("log", "execution")
    lines = lines.with_columns(stream=pl.when(pl.col("execution").is_not_null()).then(by_execution).otherwise(stream))
    deliveries = lines.drop_nulls(["stream", "event"])
    unnamed = lines.filter(stream.is_null())
    stall = has(MESSAGE, _STALLED)
    final = stall | has(MESSAGE, "UnrecoverableError") | (attempt >= pl.col("allowed"))
    anonymous = lines.filter(stall & stream.filter(stall).is_null().all().over("file")).unique("file", keep="first")
    quarantines = pl.concat(
        [deliveries.filter(event == "handler_error", final), anonymous.with_columns(stream=pl.lit("unknown job"))]
    ).with_columns(
        kind=_kind(MESSAGE, MESSAGE),
        strikes=pl.when(~stall).then(attempt),
        stated_reason=pl.coalesce(grab(MESSAGE, rf"({_STALLED} (?:allowable limit|\w+))"), "detail"),
    )
    lives = {
        "exit": _CRASH,
        "stop": "SIGTERM|SIGINT",
        "start": r"(?i)worker.{0,30}\b(?:start|ready|online|up\b)|\b(?:listening|starting worker)|lockDuration",
    }
    # An application talks to more than Redis: a refused connection counts unless it names some other port.
    elsewhere = has(MESSAGE, r"E[A-Z]+ \S+:(?:80|443|5432|3306|27017|25|587|8080)\b")
    settings = lines.with_columns(value=number(MESSAGE, r'lockDuration"?[:= ] ?(\d+)') / 1000).drop_nulls("value")
    return {
        "deliveries": deliveries.filter(~stall).with_columns(attempt=None),
        "quarantines": quarantines,
        "store_failures": unnamed.filter(has(MESSAGE, _STORE), ~elsewhere).with_columns(
            error="detail", costs_strike=True
        ),
        "processes": unnamed.with_columns(event=classify(MESSAGE, lives)).drop_nulls("event"),
        "settings": settings.with_columns(name=pl.lit("lease_s"), basis=pl.lit("stated")),
    }


_EXPORT = {
    **dict.fromkeys(["id", "failedReason", "finishedOn", "queueQualifiedName", "stacktrace"], TEXT),
    **dict.fromkeys(["attemptsMade", "attemptsStarted", "stalledCounter"], INT),
}


def _parse_export(lines: pl.DataFrame) -> Tables:
    reason = pl.col("failedReason")
    # The last start of a stalled job is no run: it is fetched only to be failed.
    stalls = pl.coalesce(pl.col("stalledCounter").replace(0, None), pl.col("attemptsStarted") - 1)
    rows = decoded(lines, _EXPORT).with_columns(
        stream="id",
        queue=grab(pl.col("queueQualifiedName"), "([^:]+)$"),
        kind=_kind(reason, pl.col("stacktrace")),
        strikes=pl.when(has(reason, _STALLED)).then(stalls).otherwise("attemptsMade"),
        stated_reason=reason,
        basis=pl.lit("listed"),
    )
    return {"quarantines": rows}


def _parse_redis(lines: pl.DataFrame) -> Tables:
    failures = lines.with_columns(operation=pl.lit("restart"), error=pl.lit("Redis restarted"), costs_strike=True)
    # No worker wrote these lines, and they speak for all.
    return {"store_failures": failures.with_columns(log=None, pid=None)}


def _empty_export(name: str, text: str) -> list[dict[str, object]] | None:
    return [] if "fail" in name.lower() and text.strip() == "[]" else None


_WORKER = Format(
    "bullmq",
    BULLMQ,
    _parse_log,
    signature=rf"{_STALLED}|{_LOCK}|node_modules/bull(?:mq)?/|lockDuration|\x22[Jj]ob (?:active|stalled)\x22|Job stalled",
    wanted=rf"{_TROUBLE}|[Jj]ob|active|completed|execution",
    routine=~has(TEXT_LINE, rf"{_TROUBLE}|xecution"),
    routine_table="deliveries",
)

FORMATS = (
    _WORKER,
    replace(_WORKER, name="bullmq worker", signature=_JOB_EVENT, weak=True, fallback=True),
    Format(
        "bullmq export",
        BULLMQ,
        _parse_export,
        role="store",
        columns=("id", "failedReason", "finishedOn"),
        fields=_EXPORT,
        stamp=stamps.json_value(MESSAGE, "finishedOn"),
    ),
    Format("bullmq export", BULLMQ, _parse_export, role="store", document=_empty_export),
    Format(
        "redis",
        None,
        _parse_redis,
        role="aside",
        signature=r"Redis is starting|\* Ready to accept connections|\* Background saving",
        wanted=r"\* Ready to accept connections",
    ),
)
