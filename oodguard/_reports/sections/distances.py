"""The period's drift test, and how far each day's prompts lie from the baseline."""

from collections.abc import Iterator, Mapping

import numpy as np

from oodguard._core.documents.blocks import Bar, Bars, Section, Sentence, Takeaway
from oodguard._drift.window.permutation import Distance
from oodguard._drift.window.results import DriftResult
from oodguard._drift.window.verdict import Distances, measure_distances
from oodguard._reports.scope import ReportScope
from oodguard._reports.span import Span

_SAMPLE_OF_A_DAY = 400
# A full bar is at least this many times what chance gives.
_SCALE = {"mmd": 5, "wasserstein": 2}
_TITLES = {"mmd": "MMD by day", "wasserstein": "Wasserstein distance by day"}

Days = Mapping[str, tuple[Distances | None, Distances | None]]


def section(scope: ReportScope) -> Section | None:
    if scope.window is None or scope.drift is None:
        return None
    result, version = scope.drift, scope.window.baseline.version
    days = {
        label: (_measure(scope, day), _measure(scope, scope.span.earlier(day)))
        for label, day in scope.span.parts().items()
    }
    outcome = _outcome(result, version)
    blocks = (
        Sentence(outcome),
        *_charts(days, marked="prompts" in result.drifted),
        *(Sentence(note, aside=True) for note in (*_notes(scope), *result.notes)),
    )
    findings = {
        "drift": (Takeaway("changed", outcome),),
        "insufficient_data": (Takeaway("insufficient_data", outcome),),
        "stable": (),
    }
    return Section("distances", "Distance from the baseline", blocks, findings[result.verdict])


def _measure(scope: ReportScope, day: Span) -> Distances | None:
    window = scope.window_of(scope.draw(day, _SAMPLE_OF_A_DAY))
    if window is None:
        return None
    return measure_distances(window.baseline.fitted, window.scored, np.random.default_rng(0))


def _outcome(result: DriftResult, version: int) -> str:
    if result.verdict == "insufficient_data":
        return "There are too few distinct prompts or sessions to test for drift."
    if result.verdict == "stable":
        return f"No drift from baseline {version} was found (p = {result.p_value:.2f})."
    *others, last = result.drifted
    parts = f"{', '.join(others)} and {last}" if others else last
    verb = "differs" if parts == "reasoning" else "differ"
    return f"The {parts} {verb} from baseline {version} (p ≤ {result.level:g})."


def _charts(days: Days, *, marked: bool) -> Iterator[Bars | Sentence]:
    """Days are `marked` only if the whole period drifted, since 1 in 20 is high by chance."""
    if not any(this for this, _ in days.values()):
        yield Sentence("No day has enough distinct prompts to measure.", aside=True)
        return
    for name, title in _TITLES.items():
        bars = [
            _bar(label, *(getattr(each, name, None) for each in pair), marked=marked)
            for label, pair in days.items()
        ]
        typical = float(np.median([bar.by_chance for bar in bars if bar.by_chance is not None]))
        yield Bars(title, tuple(bars), "number", _SCALE[name] * typical)
    yield Sentence(
        f"Both compare up to {_SAMPLE_OF_A_DAY} of a day's prompts with the baseline that scored "
        "them. With no drift, 19 days in 20 stay below the figure under “By chance”.",
        aside=True,
    )


def _bar(label: str, this: Distance | None, last: Distance | None, *, marked: bool) -> Bar:
    previous = last.value if last else None
    if this is None:
        return Bar(label, None, previous)
    beyond = marked and this.value > this.no_drift_limit
    return Bar(label, this.value, previous, this.no_drift_limit, "warning" if beyond else "plain")


def _notes(scope: ReportScope) -> Iterator[str]:
    assert scope.window, "the section has a window"
    if len(scope.window.scored) < len(scope.sample):
        yield (
            f"The baseline changed {scope.span.this}. Old scores keep theirs, so the test and the "
            f"topics cover what baseline {scope.window.baseline.version} scored."
        )
    if len(scope.sample) < scope.this["scored"]:
        yield f"The test and the topics rest on a random {len(scope.sample):,} traces."
