"""The patch set, the self-distillation set and the regression set."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from oodguard._core import periods
from oodguard._core.apps import require_app
from oodguard._core.formatting import counted
from oodguard._core.storable import storable_text
from oodguard._core.workspace import Workspace
from oodguard._ingest.redaction import redactor, require_text
from oodguard._review.rules.precedence import CurrentVerdict
from oodguard._scoring.store import assessments
from oodguard._scoring.text.context_use import Contexts
from oodguard._trace.errors import InputError
from oodguard._tuning.datasets import store
from oodguard._tuning.datasets.cases.cases import (
    STYLES,
    Omission,
    Trainer,
    audit_line,
    chat_line,
    distilled_case,
    patch_case,
    regression_case,
)
from oodguard._tuning.datasets.cases.selection import diverse, held_out
from oodguard._tuning.datasets.gathering import DatasetRequest, Gathered, gather, reviewers_verdict
from oodguard._tuning.datasets.store import Candidate
from oodguard._tuning.datasets.writing import DatasetFile, require_new, write_files

TRAIN, VALIDATION, AUDIT = "train.jsonl", "validation.jsonl", "audit.jsonl"

_CHOICE = 5
"""How many times its size a patch set is chosen from: room for variety, in bounded time."""
# Enough to tell which words all users' contexts share.
_MOST_CONTEXTS = 5_000
# OpenAI's own limit.
_OPENAI_LEAST = 10


@dataclass(frozen=True, slots=True)
class LeftOut:
    code: str
    count: int
    message: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Written:
    judged: int
    """Each of these is a case, or is counted once in `left_out`."""
    cases: int
    files: dict[str, int]
    """Lines, by path."""
    left_out: list[LeftOut]
    notes: list[str]


def export_patch(
    workspace: Workspace,
    folder: Path,
    request: DatasetRequest,
    *,
    held_out_share: float = 0.2,
    style: str = "think",
    trainer: Trainer = "openai",
    decline: str | None = None,
    any_verdict: bool = False,
) -> Written:
    """Reviewed, flagged cases, as unlike each other as can be, with a held-out part."""
    _prepare(workspace, folder, request, style)
    if decline is not None and not (decline := storable_text(decline).strip()):
        raise InputError("--decline needs the reply to teach for questions that are out of scope.")
    with workspace.database.read() as connection:

        def admit(candidate: Candidate) -> CurrentVerdict | Omission:
            if not candidate.flagged:
                return Omission.NOT_SCORED if candidate.flagged is None else Omission.NOT_FLAGGED
            if any_verdict:
                return candidate.judged.verdict
            return reviewers_verdict(connection, candidate) or Omission.NOT_REVIEWED

        make = partial(patch_case, with_reasoning=style != "direct", decline=decline)
        wider = replace(request, size=_CHOICE * request.size)
        found = gather(connection, wider, redactor(workspace), admit, make)
        vectors = assessments.vectors(connection, [case.key for case in found.cases])
    rows, passed_over = diverse(found.cases, vectors, request.size)
    found.left_out.update(passed_over)
    found = _not_empty(replace(found, cases=[found.cases[row] for row in rows]), request)

    apart = held_out(found.cases, vectors[rows], held_out_share)
    train = [case for row, case in enumerate(found.cases) if row not in apart]
    test = [found.cases[row] for row in sorted(apart)]
    chat, notes = partial(chat_line, style=style, trainer=trainer), _too_few(len(train))
    parts = {folder / TRAIN: DatasetFile(train, chat)}
    if test:
        parts |= {
            folder / VALIDATION: DatasetFile(test, chat),
            folder / AUDIT: DatasetFile(test, audit_line),
        }
    if len(test) < (wanted := round(held_out_share * len(found.cases))):
        notes.append(
            f"Held out {len(test):,} of the {wanted:,} asked for: the other cases are tied to the "
            "training part by a user, a session or a near-duplicate."
        )
    return _written(workspace, folder, parts, found, notes)


def export_distillation(
    workspace: Workspace,
    file: Path,
    request: DatasetRequest,
    *,
    style: str = "think",
    trainer: Trainer = "openai",
) -> Written:
    """The model's own right replies that use the user's context, with that context in the chat."""
    _prepare(workspace, file, request, style)
    redact = redactor(workspace)

    def admit(candidate: Candidate) -> CurrentVerdict | Omission:
        if not candidate.judged.verdict.correct:
            return Omission.NOT_RIGHT
        return candidate.judged.verdict if candidate.judged.trace.context else Omission.NO_CONTEXT

    with workspace.database.read() as connection:
        known = store.newest_contexts(connection, request.app, request.period, _MOST_CONTEXTS)
        make = partial(distilled_case, contexts=Contexts.of(map(redact.text, known)))
        found = _not_empty(gather(connection, request, redact, admit, make), request)
    parts = {file: DatasetFile(found.cases, partial(chat_line, style=style, trainer=trainer))}
    return _written(workspace, file, parts, found, _too_few(len(found.cases)))


def export_regression(workspace: Workspace, file: Path, request: DatasetRequest) -> Written:
    """Cases with a known answer, for `audit`. The model got half wrong, if there are enough."""
    _prepare(workspace, file, request)
    with workspace.database.read() as connection:
        found = gather(
            connection, request, redactor(workspace), lambda c: c.judged.verdict, regression_case
        )
        ungraded = store.count_ungraded(connection, request.app, request.period)
    wrong = [case for case in found.cases if case.corrected]
    right = [case for case in found.cases if not case.corrected]
    wrong = wrong[: request.size - min(len(right), request.size // 2)]
    cases = wrong + right[: request.size - len(wrong)]
    found.left_out[Omission.OVER_SIZE] += len(found.cases) - len(cases)
    found = _not_empty(replace(found, cases=cases), request)
    notes = []
    if wrong:
        notes.append(
            f"The model got {len(wrong):,} of these wrong, so accuracy on them is not that on "
            "traffic. Compare two models with `audit --against`, and see both kinds with "
            "--map task=was."
        )
    if ungraded:
        notes.append(
            f"Not read: {counted(ungraded, 'trace')} with an answer that is missing or could not "
            "be compared with `expected`. They may be the failures: give `correct`."
        )
    return _written(workspace, file, {file: DatasetFile(cases, audit_line)}, found, notes)


def _prepare(
    workspace: Workspace, output: Path, request: DatasetRequest, style: str = "direct"
) -> None:
    if style not in STYLES:
        raise InputError(f"No style is called {style[:60]!r}. Choose {', '.join(STYLES)}.")
    require_text(
        workspace, "A dataset needs the text: turn that setting on, and review new traffic."
    )
    require_new(output)
    with workspace.database.read() as connection:
        require_app(connection, request.app)


def _not_empty(found: Gathered, request: DatasetRequest) -> Gathered:
    if not found.judged:
        raise InputError(
            f"App '{request.app}' has no trace with a verdict {periods.describe(request.period)}. "
            "Judge some with `oodguard review start`, send feedback, or ingest rows that have "
            "`expected` or `correct`."
        )
    if not found.cases:
        reasons = "".join(f"\n  {each.count:,}: {each.message}" for each in _left_out(found))
        raise InputError(
            f"Nothing was written: {counted(found.judged, 'judged trace')} gave no case.{reasons}"
        )
    return found


def _too_few(count: int) -> list[str]:
    note = f"OpenAI fine-tunes on {_OPENAI_LEAST} chats or more, and there are {count} to train on."
    return [note] if count < _OPENAI_LEAST else []


def _left_out(found: Gathered) -> list[LeftOut]:
    counts = found.left_out
    return [LeftOut(why.code, counts[why], why.value) for why in Omission if counts[why]]


def _written(
    workspace: Workspace,
    output: Path,
    parts: Mapping[Path, DatasetFile],
    found: Gathered,
    notes: list[str],
) -> Written:
    write_files(workspace, output, parts)
    return Written(
        judged=found.judged,
        cases=len(found.cases),
        files={str(path): len(part.cases) for path, part in parts.items()},
        left_out=_left_out(found),
        notes=notes,
    )
