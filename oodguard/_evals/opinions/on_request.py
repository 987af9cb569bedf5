"""Second opinions that someone waits for: on a file's rows, or on a guarded call."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from oodguard._core.scored import RiskPredictor, Scored, with_risk
from oodguard._core.workspace import Workspace
from oodguard._evals.opinions.asking import ask, call_of
from oodguard._evals.probes.stability.agreement import Agreement
from oodguard._evals.targets.calls import TargetCall
from oodguard._evals.targets.cost import Cost
from oodguard._evals.targets.opening import open_runner
from oodguard._evals.targets.runner import Runner
from oodguard._evals.targets.turns import shared_target
from oodguard._ingest.redaction import redactor
from oodguard._scoring.opinion import SecondOpinion
from oodguard._trace.errors import ConflictError
from oodguard._trace.records import Trace

# Calls that keep the target busy, and few enough that results show as they come.
_BATCH = 32


def with_opinions(
    workspace: Workspace, runner: Runner, rows: Iterable[Scored], model: RiskPredictor | None
) -> Iterator[tuple[Scored, SecondOpinion]]:
    """Each row with its suspicion and risk moved. Once the runner halts, only cached ones move."""
    same, remaining = Agreement(lambda: workspace.embedder), iter(rows)
    while batch := [*islice(remaining, max(_BATCH, runner.settings.concurrency or 0))]:
        traces = [row.trace for row in batch]
        asked = ask(traces, [call_of(trace, runner) for trace in traces], runner, same)
        for row, (opinion, _) in zip(batch, asked, strict=True):
            moved = opinion.late_result.added_to(row)
            moved = replace(moved, assessment=with_risk(model, moved))
            yield row if opinion.problem else moved, opinion


def cost_of_opinions(runner: Runner, rows: Iterable[Scored]) -> Cost:
    calls = (call_of(row.trace, runner) for row in rows)
    return sum((runner.cost([call]) for call in calls if isinstance(call, TargetCall)), Cost())


def opinion_now(workspace: Workspace, app: str, trace: Trace, seconds: float) -> SecondOpinion:
    """One attempt, from the target that the settings name. Nothing is kept but its cost."""
    if not (name := workspace.settings.opinions.apps.get(app)):
        raise ConflictError(
            f"App '{app}' has no target for second opinions. Name one in [opinions.apps]."
        )
    target = shared_target(workspace, name, "guard")
    haste = {"retries": 0, "timeout_seconds": min(seconds, target.settings.timeout_seconds)}
    target = replace(target, settings=target.settings.model_copy(update=haste))
    trace = redactor(workspace).trace(trace)
    with open_runner(workspace, target) as runner:
        call = call_of(trace, runner)
        uncached = call if isinstance(call, str) else replace(call, owner=None)
        return ask([trace], [uncached], runner, Agreement(lambda: workspace.embedder))[0].opinion
