"""One verdict on a window of scored traffic."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, zip_longest

import numpy as np

from oodguard._core.scored import Scored
from oodguard._drift.window.clusters import changed_topics
from oodguard._drift.window.comparisons import Difference, compare_sizes
from oodguard._drift.window.distances import sliced_wasserstein
from oodguard._drift.window.mmd import mmd_test
from oodguard._drift.window.observations import (
    Observation,
    Units,
    excerpt,
    members_of,
    usual_columns,
    vectors_of,
)
from oodguard._drift.window.parts import (
    LEAST_UNITS,
    MOST_UNITS,
    Plan,
    Planned,
    Rows,
    Sides,
    plan_tests,
    text_of,
    worth_comparing,
)
from oodguard._drift.window.permutation import Distance
from oodguard._drift.window.results import PARTS, Carrier, DriftResult, DriftStatus, Measure, Part
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._trace.errors import InputError

# A smaller one takes tens of millions of permutations.
SMALLEST_LEVEL = 1e-5
# With fewer, only a change to most of the calls could have shown, which is no all-clear.
LEAST_UNITS_FOR_STABLE = 20

# Shares of the level. A small new topic or a changed mix is the faintest signal worth finding.
_WEIGHTS = {("prompts", "mmd"): 3, ("prompts", "crowding"): 3, ("prompts", "novelty"): 3}
# The smallest p-value that a test can reach is this many times below the level.
_HEADROOM = 4
_CARRIERS = 8


@dataclass(frozen=True, slots=True)
class Distances:
    mmd: Distance
    wasserstein: Distance
    units: int


def compare_window(
    baseline: FittedBaseline,
    window: Sequence[Scored],
    *,
    level: float,
    rng: np.random.Generator,
    parts: Sequence[Part] = PARTS,
) -> DriftResult:
    """Calls at most `level` of quiet windows drift, over all the tests of the chosen parts."""
    check_level(level)
    sides, notes = _sides(baseline, window, rng)
    units = len(sides.whole_window)
    result = DriftResult(
        verdict="insufficient_data", p_value=None, level=level, rows=len(window), units=units
    )
    enough = min(len(sides.usual), len(sides.window)) >= LEAST_UNITS
    plan = plan_tests(sides, parts) if enough else Plan()
    if plan.tests:
        result = _run(plan, result, baseline, rng)
    if "prompts" in result.drifted:
        mix_changed = any(t.drift for t in result.tests if (t.part, t.name) == ("prompts", "mmd"))
        result = replace(result, clusters=changed_topics(baseline, sides, mix_changed=mix_changed))
    return replace(result, notes=(*notes, *plan.notes, *_notes_on_size(result, sides)))


def check_level(level: float) -> None:
    if not SMALLEST_LEVEL <= level < 0.5:
        raise InputError(
            f"The level must be at least {SMALLEST_LEVEL:.5f} and below 0.5, not {level:g}. "
            "For 1%, write 0.01."
        )


def measure_distances(
    baseline: FittedBaseline, window: Sequence[Scored], rng: np.random.Generator
) -> Distances | None:
    """Just the prompts' MMD and Wasserstein distance, for charts. None with too little data."""
    sides, _ = _sides(baseline, window, rng)
    if min(len(sides.usual), len(sides.window)) < LEAST_UNITS:
        return None
    usual, ours = map(vectors_of, worth_comparing(sides.usual, sides.window))
    mmd = mmd_test(usual, ours, permutations=100, rng=rng).distance
    return Distances(mmd, sliced_wasserstein(usual, ours, rng), len(sides.whole_window))


def compares_by_session(baseline: FittedBaseline) -> bool:
    """Not if it has too few, as where `session` names a nightly job and no conversation."""
    members = members_of(baseline)
    if baseline.stock_prompts:
        members = _each_its_own(members)
    return len(Units.of(members, np.random.default_rng(0)).rows) >= LEAST_UNITS


def _sides(
    baseline: FittedBaseline, window: Sequence[Scored], rng: np.random.Generator
) -> tuple[Sides, list[str]]:
    notes = []
    rows: Rows = [
        Observation.of(scored)
        for scored in baseline.measured(window)
        if scored.trace.prompt.strip() and np.isfinite(scored.vector).all()
    ]
    if left_out := len(window) - len(rows):
        notes.append(f"Rows left out for an empty prompt or a vector with NaN: {left_out:,}.")
    members = members_of(baseline)
    fresh = _without_members(rows, members)
    if LEAST_UNITS_FOR_STABLE <= len(fresh) < len(rows):
        notes.append(f"Rows left out as the baseline's own calls: {len(rows) - len(fresh):,}.")
        rows = fresh
    if baseline.stock_prompts:
        members, rows = _each_its_own(members), _each_its_own(rows)
    if not (by_session := compares_by_session(baseline)):
        notes.append("Sessions were ignored, because the baseline has too few to compare with.")
    usual = Units.of(members, rng, by_session=by_session)
    ours = Units.of(rows, rng, by_session=by_session)
    held_out = Units.of([row for row in members if row.assessment], rng, by_session=by_session)
    if not baseline.stock_prompts and (shared := _shared_calls(members, rows)):
        notes.append(
            f"{shared:,} of {len(rows):,} rows are also in the baseline. They cannot show drift, "
            "and they make it harder to see in the rest."
        )
    alike = usual.like(ours, rng), ours.like(usual, rng)
    return Sides(
        *alike, held_out.rows, ours.rows, partial(usual_columns, baseline, alike[0])
    ), notes


def _without_members(rows: Rows, members: Rows) -> Rows:
    """The very calls that the baseline was fitted to would water down a change in the rest."""

    def call(row: Observation) -> object:
        return row.trace.id, row.trace.time, row.key, row.trace.reasoning, row.trace.answer

    own = {*map(call, members)}
    return [row for row in rows if call(row) not in own]


def _each_its_own(rows: Rows) -> Rows:
    """With no row counted as a repeat of another."""
    return [replace(row, key=b"%d" % number) for number, row in enumerate(rows)]


def _shared_calls(members: Rows, rows: Rows) -> int:
    """Rows with a member's prompt and reply, if they are more than popular prompts explain."""

    def call(row: Observation) -> object:
        return row.key, row.trace.reasoning, row.trace.answer

    keys = {row.key for row in rows}
    known = {call(member) for member in members if member.key in keys}
    shared = sum(call(row) in known for row in rows)
    return shared if shared > len(rows) / 2 else 0


def _run(
    plan: Plan, result: DriftResult, baseline: FittedBaseline, rng: np.random.Generator
) -> DriftResult:
    """Weighted Bonferroni: each test spends its share of the level, however they depend."""
    weights = [_WEIGHTS.get((test.part, test.name), 1) for test in plan.tests]
    measures, drifted = [], []
    for test, weight in zip(plan.tests, weights, strict=True):
        share = weight / sum(weights)
        finding = test.run(math.ceil(_HEADROOM / (result.level * share)), rng)
        p_value = min((finding.p_value or 1) / share, 1.0)
        measures.append(_measure(test.part, test.name, finding, p_value, result.level))
        if measures[-1].drift:
            drifted.append((test, finding))
    for part, (usual, window) in plan.vectors.items():
        sizes = compare_sizes(usual, window, rng).items()
        measures += [_measure(part, name, size, None, result.level) for name, size in sizes]
    quiet: DriftStatus = "stable" if result.units >= LEAST_UNITS_FOR_STABLE else "insufficient_data"
    return replace(
        result,
        verdict="drift" if drifted else quiet,
        p_value=min(measure.p_value or 1.0 for measure in measures),
        drifted=tuple(dict.fromkeys(test.part for test, _ in drifted)),
        tests=tuple(sorted(measures, key=lambda measure: PARTS.index(measure.part))),
        carriers=_carriers(baseline, drifted),
    )


def _measure(
    part: Part, name: str, found: Difference, p_value: float | None, level: float
) -> Measure:
    return Measure(
        part=part,
        name=name,
        value=found.value,
        no_drift=found.no_drift,
        p_value=p_value,
        drift=p_value is not None and p_value <= level,
        message=found.message,
    )


def _carriers(
    baseline: FittedBaseline, drifted: Sequence[tuple[Planned, Difference]]
) -> tuple[Carrier, ...]:
    """The rows most to blame, taken from each test that found drift in turn."""
    rankings = [
        [(test, test.window[row]) for row in np.argsort(-blame)[:_CARRIERS] if blame[row] > 0]
        for test, finding in drifted
        if (blame := finding.blame) is not None
    ]
    chosen: dict[Observation, Planned] = {}
    for test, row in filter(None, chain.from_iterable(zip_longest(*rankings))):
        chosen.setdefault(row, test)
    return tuple(
        Carrier(
            id=row.trace.id,
            prompt=row.example(baseline).prompt,
            part=test.part,
            test=test.name,
            reply=None if test.part == "prompts" else excerpt(text_of(row.trace, test.part) or ""),
        )
        for row, test in list(chosen.items())[:_CARRIERS]
    )


def _notes_on_size(result: DriftResult, sides: Sides) -> list[str]:
    if result.verdict == "insufficient_data" and result.units < LEAST_UNITS_FOR_STABLE:
        return [
            f"A verdict needs {LEAST_UNITS_FOR_STABLE} units and the window has {result.units}: a "
            "session counts once, and so does a repeated prompt. Test more traffic."
        ]
    if result.verdict == "stable" and (fewest := min(result.units, len(sides.usual))) < 100:
        side = "window" if fewest == result.units else "baseline"
        return [f"With {fewest} units in the {side}, only a large change would show."]
    if len(sides.window) > MOST_UNITS:
        return [f"Only the flag and novelty tests use every unit; the rest draw {MOST_UNITS:,}."]
    return []
