"""The error rates of an app, and the state of its review queue."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from statistics import median

from oodguard._core.periods import span_in_words
from oodguard._core.settings.judges import JudgeSettings
from oodguard._core.store import apps
from oodguard._core.workspace import Workspace
from oodguard._ingest.store.totals import hour_of
from oodguard._review.reviewing import expiry
from oodguard._review.rules.error_rates import Estimates, estimate
from oodguard._review.store import candidates, error_totals, judgements, queue
from oodguard._review.store.judgements import AppJudge
from oodguard._trace.records import Period

MOST_ITEMS = 50_000
"""The newest items that an estimate reads: well over two years at the default budget."""


@dataclass(frozen=True, slots=True, kw_only=True)
class QueueState:
    waiting: int
    oldest_hours: float | None
    """How long the oldest open item has waited. None for an empty queue, as is the median."""
    median_hours: float | None
    reviewed: int
    """Items closed in the period."""
    daily_budget: int

    def __str__(self) -> str:
        if self.oldest_hours is None or self.median_hours is None:
            return "The review queue is empty."
        ages = self.oldest_hours, self.median_hours
        oldest, typical = (span_in_words(timedelta(hours=max(age, 0))) for age in ages)
        return (
            f"Items in the review queue: {self.waiting:,}. The oldest has waited "
            f"{oldest}, and the median one {typical}."
        )


def error_rates(workspace: Workspace, app: str, period: Period) -> Estimates:
    """The error rates of the scored traces, with the period widened to whole hours."""
    last_hour = period.until and hour_of(period.until - timedelta.resolution)
    hours = Period(
        period.since and hour_of(period.since), last_hour and last_hour + timedelta(hours=1)
    )
    with workspace.database.read() as connection:
        counts = error_totals.summed(connection, app, hours)
        items = queue.selected(connection, app, hours, MOST_ITEMS)
        stored, day = apps.find(connection, app), candidates.last_day(connection, app)
        drawn_to, scored_to = day.sampled_to if day else 0, stored.position if stored else 0
        newest = candidates.newest_after(connection, app, drawn_to, limit=1_000)
        judges = [
            judgements.in_period(connection, app_judge(app, name, judge), judge.bad_value, hours)
            for name, judge in workspace.settings.judges.items()
            if app in judge.apps
        ]
    in_period = sum(first and time in hours for time, first in newest) / max(len(newest), 1)
    return estimate(counts, items, (scored_to - drawn_to) * in_period, judges)


def app_judge(app: str, name: str, judge: JudgeSettings) -> AppJudge:
    return AppJudge(app, name, judge.version, of_sessions=judge.unit == "session")


def queue_state(workspace: Workspace, app: str, period: Period) -> QueueState:
    """What waits now, and what was reviewed in the period."""
    now = datetime.now(UTC)
    with workspace.database.read() as connection:
        items = queue.waiting(connection, app, expiry(workspace))
        ages = [(now - item.added_at) / timedelta(hours=1) for item in items]
        reviewed = queue.count_reviewed(connection, app, period)
    return QueueState(
        waiting=len(ages),
        oldest_hours=max(ages, default=None),
        median_hours=median(ages) if ages else None,
        reviewed=reviewed,
        daily_budget=workspace.settings.review.daily_budget,
    )
