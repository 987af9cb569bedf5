"""What a section may ask about one app and one span. The work is bounded, and done once."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from oodguard._core.documents.blocks import Bar, Figure
from oodguard._core.formatting import Unit
from oodguard._core.scored import Scored
from oodguard._core.span import Span
from oodguard._core.workspace import Workspace
from oodguard._drift.charting import draw_scored
from oodguard._drift.comparison import Comparison, compare_period
from oodguard._ingest.store import totals
from oodguard._trace.records import Period

Measure = Callable[[Counter[str]], float | None]
"""Works a number out from totals, whose names `_ingest.store.totals` lists."""

LEAST_SCORED = 100
"""Among fewer traces, a flag rate of 1% cannot be told from one of 3%."""

# It puts a median within two percentiles, 19 times in 20.
_SAMPLE = 3_000


def ratio(part: str, whole: str) -> Measure:
    return lambda counts: counts[part] / counts[whole] if counts[whole] else None


@dataclass(frozen=True)
class ReportScope:
    workspace: Workspace
    app: str
    span: Span
    now: datetime

    @cached_property
    def hours(self) -> dict[datetime, Counter[str]]:
        """The hourly totals of the span and the one before, oldest first."""
        with self.workspace.database.read() as connection:
            both = Period(self.span.previous.since, self.span.until)
            return totals.by_hour(connection, self.app, both)

    def counts(self, span: Span) -> Counter[str]:
        summed: Counter[str] = Counter()
        for hour, counts in self.hours.items():
            if span.since <= hour < span.until:
                summed.update(counts)
        return summed

    @cached_property
    def this(self) -> Counter[str]:
        return self.counts(self.span)

    @cached_property
    def last(self) -> Counter[str]:
        return self.counts(self.span.previous)

    def figure(self, label: str, measure: Measure, unit: Unit = "count") -> Figure:
        return Figure(label, measure(self.this), measure(self.last) if self.last else None, unit)

    def by_day(self, measure: Measure) -> tuple[Bar, ...]:
        return tuple(
            Bar(
                label,
                measure(self.counts(day)),
                measure(self.counts(self.span.earlier(day))) if self.last else None,
            )
            for label, day in self.span.parts().items()
        )

    @cached_property
    def sample(self) -> list[Scored]:
        return self._draw(self.span)

    @cached_property
    def last_sample(self) -> list[Scored]:
        return self._draw(self.span.previous)

    @cached_property
    def drift(self) -> Comparison | None:
        return compare_period(self.workspace, self.app, self.span.period)

    def _draw(self, span: Span) -> list[Scored]:
        return [each.scored for each in draw_scored(self.workspace, self.app, span.period, _SAMPLE)]
