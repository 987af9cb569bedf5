"""What probing has found, for the dashboard and the report."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean

from oodguard._core.workspace import Workspace
from oodguard._evals.probes.perturbations.registry import PERTURBATIONS
from oodguard._evals.probes.stability.axis import Measures, unsteadiness
from oodguard._evals.probes.stability.results import MEASURES
from oodguard._evals.probes.store import daily_set, probes
from oodguard._evals.probes.store.daily_set import DailyCheck
from oodguard._evals.probes.store.probes import StoredProbe
from oodguard._evals.targets.opening import left_today
from oodguard._evals.targets.store.spending import Spending
from oodguard._evals.targets.turns import Duty, pause_of, shared_target
from oodguard._trace.errors import InputError
from oodguard._trace.records import Period

# Bounds the time of a page. A share of this many is within two points.
_MOST_READ = 3_000
# About a screen.
_SHAKIEST = 20


@dataclass(frozen=True, slots=True)
class ProbedGroup:
    name: str
    traces: int
    means: Measures


@dataclass(frozen=True, slots=True)
class KindCount:
    kind: str
    compared: int
    moved: int


@dataclass(frozen=True, slots=True)
class Overview:
    target: str | None
    """The one that the worker asks, if any."""
    left_today: Spending | None
    problem: str | None
    """Why the worker has paused."""
    probed: ProbedGroup
    groups: tuple[ProbedGroup, ...]
    """The baseline's rows, the random sample and the flagged traces."""
    kinds: tuple[KindCount, ...]
    shakiest: tuple[StoredProbe, ...]
    daily: tuple[DailyCheck, ...]
    """Newest first."""


def overview(workspace: Workspace, app: str, period: Period) -> Overview:
    settings = workspace.settings.probes
    with workspace.database.read() as connection:
        found = probes.during(connection, app, period, settings.sample_rate, _MOST_READ)
        usual = probes.baseline_measures(connection, app)
        daily = daily_set.checks_during(connection, app, period)
    left = pause = None
    if name := settings.apps.get(app):
        pause = pause_of(workspace, Duty("probes", app, name))
        with suppress(InputError):  # The worker reports it as the problem.
            left = left_today(workspace, shared_target(workspace, name, "probes"))
    shaky = [(unsteadiness(each.result.measures) or 0, each) for each in found]
    shaky.sort(key=lambda pair: -pair[0])
    return Overview(
        target=name,
        left_today=left,
        problem=pause.problem if pause else None,
        probed=_group("All probed", (each.result.measures for each in found)),
        groups=(
            _group("Baseline rows", usual.values()),
            _group("Random sample", (each.result.measures for each in found if each.sampled)),
            _group("Flagged", (each.result.measures for each in found if each.flagged)),
        ),
        kinds=_by_kind(found),
        shakiest=tuple(each for value, each in shaky[:_SHAKIEST] if value),
        daily=tuple(daily),
    )


def probe_of(workspace: Workspace, key: int) -> StoredProbe | None:
    with workspace.database.read() as connection:
        return probes.by_key(connection, key, workspace.settings.probes.sample_rate)


def _group(name: str, measured: Iterable[Measures]) -> ProbedGroup:
    rows = [row for row in measured if row["self_consistency"] is not None]
    known = {key: [value for row in rows if (value := row[key]) is not None] for key in MEASURES}
    return ProbedGroup(name, len(rows), {key: fmean(v) if v else None for key, v in known.items()})


def _by_kind(found: Sequence[StoredProbe]) -> tuple[KindCount, ...]:
    variants = [v for each in found for v in each.result.variants if v.moved is not None]
    compared, moved = (
        Counter(v.kind for v in variants),
        Counter(v.kind for v in variants if v.moved),
    )
    return tuple(
        KindCount(kind, compared[kind], moved[kind]) for kind in PERTURBATIONS if compared[kind]
    )
