"""The period's drift test, and how far each day's prompts lie from the baseline."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from oodguard._core.documents.blocks import Bar, Bars, Section, Sentence, Takeaway
from oodguard._drift.charting import MEASURED, distances_in
from oodguard._drift.window.permutation import Distance
from oodguard._drift.window.verdict import Distances
from oodguard._reports.scope import ReportScope

# A full bar is at least this many times what chance gives.
_SCALE = {"mmd": 5, "wasserstein": 2}
_TITLES = {"mmd": "MMD by day", "wasserstein": "Wasserstein distance by day"}

Days = Mapping[str, tuple[Distances | None, Distances | None]]


def section(scope: ReportScope) -> Section | None:
    if scope.drift is None:
        return None
    result, measure = scope.drift.result, partial(distances_in, scope.workspace, scope.app)
    days = {
        label: (measure(day.period), measure(scope.span.earlier(day).period))
        for label, day in scope.span.parts().items()
    }
    outcome = scope.drift.outcome
    blocks = (
        Sentence(outcome),
        *_charts(days, marked="prompts" in result.drifted),
        *(Sentence(note, aside=True) for note in result.notes),
    )
    findings = {
        "drift": (Takeaway("changed", outcome),),
        "insufficient_data": (Takeaway("insufficient_data", outcome),),
        "stable": (),
    }
    return Section("distances", "Distance from the baseline", blocks, findings[result.verdict])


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
        f"Both compare up to {MEASURED} of a day's prompts with the baseline that scored "
        "them. With no drift, 19 days in 20 stay below the figure under “By chance”.",
        aside=True,
    )


def _bar(label: str, this: Distance | None, last: Distance | None, *, marked: bool) -> Bar:
    previous = last.value if last else None
    if this is None:
        return Bar(label, None, previous)
    beyond = marked and this.value > this.no_drift_limit
    return Bar(label, this.value, previous, this.no_drift_limit, "warning" if beyond else "plain")
