"""One module for each system: how to recognise its files, what their lines mean, and its advice."""

from streamlens.formats import act, apscheduler, breakers, bullmq, celery, cezar, cron, harper, host, plain, postgres
from streamlens.formats.base import Format

FORMATS: tuple[Format, ...] = tuple(
    found
    for module in (cezar, act, harper, apscheduler, celery, cron, bullmq, postgres, host, breakers, plain)
    for found in module.FORMATS
)
