"""The lab's patch set, by the way that a real one takes: store, score, review, export."""

import json
import tempfile
from collections.abc import Container
from pathlib import Path
from random import Random

from oodguard._core.settings.settings import Settings
from oodguard._core.vectors import Embedder
from oodguard._core.workspace import Workspace
from oodguard._ingest.intake import admit
from oodguard._lab.gpt import TinyGPT, one_thread
from oodguard._lab.replies import ask
from oodguard._lab.tasks import NEW_COMPOSITION, USUAL, Problem
from oodguard._lab.training import Chat
from oodguard._review.reviewing import give_verdict
from oodguard._scoring import baselines
from oodguard._scoring.assessing import score_pending
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.store import assessments
from oodguard._trace.records import DEFAULT_APP, Advance, Period, Trace
from oodguard._tuning.datasets.exports import TRAIN, export_patch
from oodguard._tuning.datasets.gathering import DatasetRequest
from oodguard._wiring import workspace_for

# Mostly the new composition, so that its flagged errors can fill a set of `_SIZE`.
TRAFFIC = 400
_SHIFTED = 300
_SIZE = 200


def patch_set(
    model: TinyGPT,
    baseline: FittedBaseline,
    embedder: Embedder,
    tested: Container[Problem],
    seed: int,
    advance: Advance | None = None,
) -> tuple[list[Chat], int]:
    """The chats to train on, none of them among `tested`, and how many more were held out."""
    rng = Random(f"patch set {seed}")
    drawn = NEW_COMPOSITION.problems(_SHIFTED, rng) + USUAL.problems(TRAFFIC - _SHIFTED, rng)
    problems = {problem.prompt: problem for problem in drawn if problem not in tested}
    with one_thread():
        replies = ask(model, list(problems))
    traffic = [
        Trace(prompt=prompt, reasoning=reply.reasoning, answer=reply.answer)
        for prompt, reply in zip(problems, replies, strict=True)
    ]
    # Default settings, and not the user's: those may name a real database.
    with tempfile.TemporaryDirectory() as home, workspace_for(Settings(home=Path(home))) as scratch:
        scratch.embedder = embedder
        baselines.save(scratch, DEFAULT_APP, baseline, "the lab")
        with scratch.database.write() as connection:
            admit(scratch, connection, DEFAULT_APP, traffic)
        score_pending(scratch, DEFAULT_APP, advance)
        with scratch.database.read() as connection:
            stored = assessments.scored(connection, DEFAULT_APP, Period(), TRAFFIC)
        for each in stored:
            if each.scored.assessment.flagged:
                _review(scratch, each.key, each.scored.trace, problems[each.scored.trace.prompt])
        folder = Path(home, "patch")
        written = export_patch(
            scratch, folder, DatasetRequest(app=DEFAULT_APP, size=_SIZE, seed=seed)
        )
        chats = list(map(json.loads, (folder / TRAIN).read_text(encoding="utf-8").splitlines()))
    return chats, written.cases - len(chats)


def _review(workspace: Workspace, key: int, trace: Trace, problem: Problem) -> None:
    """The task's own rules stand in for a reviewer."""
    right = trace.answer == problem.answer
    give_verdict(
        workspace, key, "lab", correct=right, answer=problem.answer, reasoning=problem.reasoning
    )
