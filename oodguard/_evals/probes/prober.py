"""Probing one app's traces with one target, calibrated on its baseline, and storing the results."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property, partial
from itertools import islice, zip_longest
from random import Random
from typing import Any

from oodguard._core.settings.probes import ProbeSettings
from oodguard._core.store import apps
from oodguard._core.workspace import Workspace
from oodguard._evals.probes.perturbations.registry import chosen
from oodguard._evals.probes.stability.agreement import Agreement
from oodguard._evals.probes.stability.axis import (
    Measures,
    ProbeAxis,
    features,
    reasons,
    unsteadiness,
)
from oodguard._evals.probes.stability.probing import ProbePlan, obstacle, probe, steps_for
from oodguard._evals.probes.stability.results import ProbeResult
from oodguard._evals.probes.store import probes
from oodguard._evals.targets.calls import Failure, fault_in, probe_call, says_something
from oodguard._evals.targets.cost import Cost
from oodguard._evals.targets.runner import Runner
from oodguard._evals.targets.store import replies
from oodguard._ingest.store.traces import StoredTrace
from oodguard._ingest.tombstones import erasures_so_far
from oodguard._review.counting import recounting
from oodguard._review.risk import update_risk
from oodguard._scoring.baselines import StoredBaseline, active_baseline
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.conformal.kept import kept_briefly
from oodguard._scoring.measures.late import LateResult
from oodguard._scoring.ratings import Rating
from oodguard._scoring.store import ratings
from oodguard._trace.errors import NotFoundError
from oodguard._trace.records import Advance, Trace

# So many different prompts do not all go unanswered for faults of their own.
_TOO_MANY_UNANSWERED = 5


def plan_from(settings: ProbeSettings, seed: int = 0) -> ProbePlan:
    kinds = chosen(settings.kinds)
    return ProbePlan(settings.repeats, kinds, settings.noise_rate, settings.noise_aim, seed)


@dataclass(frozen=True, slots=True)
class ProbeBatch:
    traces: Sequence[Trace]
    keys: Sequence[int] = ()
    """If the traces are stored."""
    contexts: Sequence[str] = ()
    """Those that a trace's own may be swapped for."""


@dataclass
class Prober:
    workspace: Workspace
    app: str
    runner: Runner
    plan: ProbePlan
    advance: Advance | None = None
    """Told of each call that is done."""
    erasures: int = field(init=False)
    """`erasures_so_far` from before it read any text, to notice a `forget` meanwhile."""

    def __post_init__(self) -> None:
        self.erasures = erasures_so_far(self.workspace)

    @cached_property
    def same(self) -> Agreement:
        return Agreement(lambda: self.workspace.embedder)

    @cached_property
    def baseline(self) -> StoredBaseline | None:
        try:
            return active_baseline(self.workspace, self.app)
        except NotFoundError:
            return None

    def setup(self, *more: Any) -> str:
        """Changes with the baseline, the target's model and sampling, and `more`."""
        baseline = self.baseline and (self.baseline.version, self.baseline.info.digest)
        parts = repr((baseline, self.runner.identity, more))
        return hashlib.blake2b(parts.encode(), digest_size=8).hexdigest()

    def obstacle(self, trace: Trace) -> str | None:
        """Why this target cannot probe the trace, or None if it can."""
        return obstacle(trace) or self.runner.lacks(probe_call(trace))

    def usual_rows(self, count: int) -> dict[int, Trace]:
        """A fixed random choice of the baseline's members, by their places."""
        if not self.baseline:
            return {}
        fitted = self.baseline.fitted
        rows = ((place, fitted.members[place]) for place in _shuffled(fitted))
        return dict(islice((row for row in rows if not self.obstacle(row[1])), count))

    def try_target(self, rng: Random) -> None:
        """Halts the runner unless a usual prompt gets a reply."""
        if rows := list(self.usual_rows(_TOO_MANY_UNANSWERED).values()):
            (outcome,) = self.runner.run([replace(probe_call(rng.choice(rows)), owner=None)])
            if not says_something(outcome):
                self.runner.halt(Failure("denied", f"it still fails, with {fault_in(outcome)}"))

    def axis(self) -> ProbeAxis | None:
        return ProbeAxis.of(self._usual_measures().values())

    def unprobed_rows(self) -> dict[int, Trace]:
        done = self._usual_measures()
        wanted = self.usual_rows(self.workspace.settings.probes.baseline_rows)
        return {place: trace for place, trace in wanted.items() if place not in done}

    def calibrate(self, rows: dict[int, Trace]) -> int:
        """Probes baseline rows, and returns how many are done with."""
        results = self._probe(ProbeBatch(list(rows.values())), self._axis_plan)
        if not self.axis():  # After that, the rows that are left may well be those never answered.
            results = self._with_evidence(results)
        done = {
            place: result.measures
            for place, result in zip(rows, results, strict=True)
            if result.complete or not self.runner.halted
        }
        with self.workspace.database.write() as connection:
            setup = self.setup(self.plan.signature)
            if _show_nothing(probes.baseline_measures(connection, self.app, setup).values()):
                probes.delete_baseline_rows(connection, self.app, setup)
            probes.add_baseline_rows(connection, self.app, setup, done, datetime.now(UTC))
        return len(done)

    def probe(self, batch: ProbeBatch) -> list[ProbeResult]:
        results, axis = self._with_evidence(self._probe(batch, self.plan)), self.axis()
        return [replace(each, axis=axis.score(each)) for each in results] if axis else results

    def cost(self, batch: ProbeBatch) -> Cost:
        return self._cost(batch, self.plan)

    def calibration_cost(self) -> Cost:
        return self._cost(ProbeBatch(list(self.unprobed_rows().values())), self._axis_plan)

    @property
    def _axis_plan(self) -> ProbePlan:
        """Only the calls that the axis reads."""
        form = tuple(each for each in self.plan.perturbations if each.family == "form")
        return replace(self.plan, perturbations=form)

    def _usual_measures(self) -> dict[int, Measures]:
        with self.workspace.database.read() as connection:
            found = probes.baseline_measures(connection, self.app, self.setup(self.plan.signature))
        # Rows that a broken target left without one measure among them are probed again.
        return {} if _show_nothing(found.values()) else found

    def _with_evidence(self, results: list[ProbeResult]) -> list[ProbeResult]:
        """Halts the runner if it measured nothing, as when `max_tokens` cuts off every reply."""
        if self.runner.halted or not _show_nothing([each.measures for each in results]):
            return results
        problems = (v.problem for each in results for v in each.variants if v.problem)
        message = (
            f"none of {len(results)} prompts got an answer; {next(problems, 'none was asked')}"
        )
        self.runner.halt(Failure("unavailable", message))
        return [replace(each, complete=False) for each in results]

    def _probe(self, batch: ProbeBatch, plan: ProbePlan) -> list[ProbeResult]:
        ask = partial(self.runner.run, advance=self.advance)
        return probe(batch.traces, ask, plan, self.same, batch.keys, batch.contexts)

    def _cost(self, batch: ProbeBatch, plan: ProbePlan) -> Cost:
        variants = [
            step.variant
            for trace, key in zip_longest(batch.traces, batch.keys)
            for step in steps_for(trace, plan, key, batch.contexts)
        ]
        # A follow-up cannot be written before its first reply, but is about as long.
        later = [replace(each.call, repeat=-1) for each in variants if each.follow_up]
        return self.runner.cost([each.call for each in variants] + later)


def _show_nothing(rows: Collection[Measures]) -> bool:
    return len(rows) >= _TOO_MANY_UNANSWERED and all(unsteadiness(row) is None for row in rows)


@kept_briefly
def _shuffled(fitted: FittedBaseline) -> list[int]:
    """One member for each prompt that can be asked again, at each depth of a conversation."""
    members = enumerate(fitted.members)
    places = {(m.prompt, len(m.history)): place for place, m in members if not obstacle(m)}
    return Random(0).sample(sorted(places.values()), len(places))


def stored_batch(prober: Prober, stored: Sequence[StoredTrace]) -> ProbeBatch:
    keys = [each.key for each in stored]
    if contexts := [each.trace.context for each in stored if each.trace.context]:
        with prober.workspace.database.read() as connection:
            contexts += probes.contexts(connection, prober.app, besides=keys)
    return ProbeBatch([each.trace for each in stored], keys, contexts)


def record(
    prober: Prober, by_key: Mapping[int, ProbeResult], chances: Mapping[int, float | None]
) -> int:
    """Returns how many were kept. What the cap or a key cut short is left for a later run."""
    halted, now, kept = prober.runner.halted, datetime.now(UTC), []
    with prober.workspace.database.write() as connection:
        apps.lock(connection, prober.app)
        for key, result in sorted(by_key.items()):
            cut_short = not result.complete and halted and halted.code != "unavailable"
            if cut_short or not replies.hold_trace(connection, key):
                continue
            uncalibrated = result.axis is None and result.self_consistency is not None
            unanswered = result.variants and result.self_consistency is None
            finished = result.complete and not (uncalibrated or unanswered)
            probes.save(
                connection, prober.app, key, prober.runner.name, result, now, finished=finished
            )
            # The baseline's rows had all their repeats, so fewer could not be ranked among them.
            if result.axis and result.complete and result.self_consistency is not None:
                late = LateResult("probe", result.axis, reasons(result), features(result))
                unsteady = 1 - result.self_consistency
                rating = Rating("probe", prober.runner.shown_name, unsteady, chances.get(key))
                ratings.add(connection, prober.app, key, rating, late)
            kept.append(key)
        # A call that was found unsteady may now be its session's most suspect.
        with recounting(connection, prober.app, kept):
            update_risk(connection, prober.app, kept)
    return len(kept)
