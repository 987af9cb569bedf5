"""When the weekly report is due."""

from datetime import UTC, datetime, time, timedelta

from oodguard._core.settings.report import DAYS, ReportSettings
from oodguard._reports.span import WEEK


def latest_run(schedule: ReportSettings, now: datetime) -> datetime:
    """The last scheduled moment that is not after now.

    An hour that the clocks skip runs when they have jumped; one that they repeat, the first time.
    """
    today = now.astimezone(schedule.zone).date()
    day = today - timedelta(days=(today.weekday() - DAYS.index(schedule.day)) % 7)
    this_week, last_week = (
        datetime.combine(each, time(schedule.hour), schedule.zone).astimezone(UTC)
        for each in (day, day - WEEK)
    )
    return this_week if this_week <= now else last_week
