"""Trying a judge by hand, on a file or on stored traces. Nothing is stored but its replies."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from pydantic import ValidationError

from oodguard._core.apps import require_app
from oodguard._core.settings.judges import SHIPPED, JudgeSettings
from oodguard._core.workspace import Workspace
from oodguard._evals.judges.asking import Judgement, Subject, ask
from oodguard._evals.judges.worker import stored_subjects
from oodguard._evals.probes.by_hand import choose_stored
from oodguard._evals.targets.runner import Runner
from oodguard._ingest.intake import prepare
from oodguard._ingest.redaction import require_text
from oodguard._review.store import judgements
from oodguard._trace.errors import InputError
from oodguard._trace.records import Period, Trace

# Enough to keep the target busy, and few enough that results show as they come.
_BATCH = 16


def judge_named(workspace: Workspace, name: str, **flags: str | None) -> JudgeSettings:
    """One of the settings, a shipped one, or a question. `flags` override; None is not given."""
    configured = workspace.settings.judges
    if name in configured:
        values = configured[name].model_dump()
    elif name in SHIPPED:
        values = dict(SHIPPED[name])
    elif " " in name.strip() or not name.isascii():
        values = {"question": name}
    else:
        known = ", ".join({**configured, **SHIPPED})
        raise InputError(f"No judge is named {name[:100]!r}. Give a question, or one of {known}.")
    values |= {key: value for key, value in flags.items() if value is not None}
    if "target" not in values:
        raise InputError("Name the model to ask, as in --target URL --model NAME.")
    try:
        return JudgeSettings.model_validate(values)
    except ValidationError as error:
        raise InputError(f"The question cannot be used: {error.errors()[0]['msg']}.") from None


def file_subjects(
    workspace: Workspace, judge: JudgeSettings, calls: Iterable[Trace], limit: int | None
) -> Iterator[Subject]:
    """The first calls or sessions, redacted as stored ones are."""
    if judge.unit == "call":
        return (Subject([prepare(workspace, call)]) for call in islice(calls, limit))
    by_session: dict[object, list[Trace]] = {}
    for number, call in enumerate(calls):
        if (name := call.session or number) in by_session or len(by_session) != limit:
            by_session.setdefault(name, []).append(call)
    return (Subject([prepare(workspace, c) for c in _in_order(own)]) for own in by_session.values())


def newest_subjects(
    workspace: Workspace,
    judge: JudgeSettings,
    app: str,
    ids: Sequence[str],
    period: Period,
    limit: int,
) -> list[Subject]:
    """Those of the traces with the ids, or else the newest that are scored."""
    require_text(workspace, "Name a file instead.")
    keys = (
        [each.key for each in choose_stored(workspace, app, ids, period, 0, False)] if ids else []
    )
    with workspace.database.read() as connection:
        require_app(connection, app)
        whole = judge.unit == "session"
        chosen = keys or judgements.newest(connection, app, period, limit, of_sessions=whole)
        return stored_subjects(connection, judge, chosen)


def judge_all(
    runner: Runner, judge: JudgeSettings, subjects: Iterable[Subject]
) -> Iterator[tuple[Subject, Judgement]]:
    """It stops where the runner halts."""
    remaining = iter(subjects)
    while not runner.halted and (batch := [*islice(remaining, _BATCH)]):
        said = zip(batch, ask(runner, judge, batch), strict=True)
        yield from ((subject, judgement) for subject, judgement in said if judgement)


def _in_order(calls: list[Trace]) -> list[Trace]:
    """Many exports list the newest first."""
    times = [call.time for call in calls if call.time]
    if len(times) < len(calls):
        return calls
    return [calls[at] for at in sorted(range(len(calls)), key=times.__getitem__)]
