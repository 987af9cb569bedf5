"""What a section may ask about one app and one span. The work is bounded, and done once."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

import numpy as np

from oodguard._core.documents.blocks import Bar, Figure, Unit
from oodguard._core.scored import Scored
from oodguard._core.workspace import Workspace
from oodguard._drift.window.results import DriftResult
from oodguard._drift.window.verdict import compare_window
from oodguard._ingest.store import totals
from oodguard._reports.span import Span
from oodguard._scoring.baselines import StoredBaseline, embedder_for, load_baseline
from oodguard._scoring.store import assessments
from oodguard._trace.errors import InputError, NoBaselineError, UnavailableError
from oodguard._trace.records import Period, Trace
from oodguard._trace.textless import has_text

Measure = Callable[[Counter[str]], float | None]
"""Works a number out from totals, whose names `_ingest.store.totals` lists."""

LEAST_SCORED = 100
"""Among fewer traces, a flag rate of 1% cannot be told from one of 3%."""

_SAMPLE = 3_000
_EMBEDDED_CHARACTERS = 500_000
# The model reads 256 tokens of a prompt.
_READ_CHARACTERS = 1_000
_EMBEDDED = "The screen is on, so {:,} traces drawn at random were embedded for the test."
_ESTIMATED = (
    "The baseline's embedding model is not at hand, so the test read the screen's estimates. "
    "They show a small shift less often."
)


def ratio(part: str, whole: str) -> Measure:
    return lambda counts: counts[part] / counts[whole] if counts[whole] else None


@dataclass(frozen=True)
class Window:
    """Traces that one baseline scored. Scores from two cannot be compared."""

    baseline: StoredBaseline
    scored: Sequence[Scored]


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

    def draw(self, span: Span, most: int) -> list[Scored]:
        """A repeatable uniform sample of the scored traces, in order of time."""
        with self.workspace.database.read() as connection:
            drawn = assessments.scored(connection, self.app, span.period, most)
        # Text that is about to be dropped must not live on in a report.
        kept = drawn if self.workspace.settings.privacy.keep_text else []
        return [each.scored for each in kept if has_text(each.scored.trace)]

    @cached_property
    def sample(self) -> list[Scored]:
        return self.draw(self.span, _SAMPLE)

    @cached_property
    def last_sample(self) -> list[Scored]:
        return self.draw(self.span.previous, _SAMPLE)

    def window_of(self, sample: Sequence[Scored]) -> Window | None:
        """The traces of the latest baseline that scored enough of them, or else the most."""
        used = Counter(scored.assessment.baseline for scored in reversed(sample))
        if not used:
            return None
        version = max(used, key=lambda version: min(used[version], LEAST_SCORED))
        try:
            baseline = load_baseline(self.workspace, self.app, version)
        except NoBaselineError:  # Erased by `forget`.
            return None
        return Window(baseline, [each for each in sample if each.assessment.baseline == version])

    @cached_property
    def window(self) -> Window | None:
        return self.window_of(self.sample)

    @cached_property
    def baseline(self) -> StoredBaseline | None:
        """The window's, or the active one where only the period's totals are left."""
        if self.window or not self.this["scored"]:
            return self.window.baseline if self.window else None
        try:
            return load_baseline(self.workspace, self.app, None)
        except NoBaselineError:
            return None

    @cached_property
    def drift(self) -> DriftResult | None:
        return self.test(self.window, _EMBEDDED_CHARACTERS) if self.window else None

    def test(self, window: Window, characters: int) -> DriftResult:
        """With a screen, most stored vectors are estimates. A random part of the window, of about
        so many characters, is then embedded and tested in their place."""
        fitted, scored, notes = window.baseline.fitted, window.scored, tuple[str, ...]()
        if fitted.screen:
            try:
                embedder = embedder_for(self.workspace, window.baseline)
            except (InputError, UnavailableError):
                notes = (_ESTIMATED,)
            else:
                fitted = fitted.in_full
                scored = fitted.assess(_affordable(window, characters), embedder)
                notes = (_EMBEDDED.format(len(scored)),)
        level, rng = self.workspace.settings.drift.level, np.random.default_rng(0)
        result = compare_window(fitted, scored, level=level, rng=rng)
        return replace(result, notes=(*notes, *result.notes))


def _affordable(window: Window, characters: int) -> list[Trace]:
    """Their mean length sets the number, so that a long prompt is as likely as a short one."""
    traces, core = [each.trace for each in window.scored], window.baseline.fitted.core
    total = sum(min(len(core(trace.prompt)), _READ_CHARACTERS) for trace in traces)
    count = max(LEAST_SCORED, len(traces) * characters // max(total, 1))
    return [traces[row] for row in np.random.default_rng(0).permutation(len(traces))[:count]]
