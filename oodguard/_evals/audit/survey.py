"""Format alignment and topics, from a baseline that is fitted to the audit's own rows."""

from collections.abc import Sequence

from oodguard._core.workspace import Workspace
from oodguard._evals.audit.marking.axes import Survey
from oodguard._evals.audit.marking.plan import Question
from oodguard._scoring.conformal.fitting import fit_baseline
from oodguard._trace.errors import OodguardError
from oodguard._trace.records import Trace

_LEAST_PROMPTS = 30
_MOST_FITTED = 1_000
_KEYWORDS = 3


def survey_prompts(
    workspace: Workspace, questions: Sequence[Question], seed: int, *, with_keywords: bool
) -> Survey:
    """With too few prompts or no embedder, the survey is empty and has a note that says why."""
    rows = [question.row for question in questions]
    copies = [question for question in questions if question.change]
    needs_topics = not any(row.task for row in rows)
    if not copies and not needs_topics:
        return Survey()
    usual = [*dict.fromkeys(row.trace.prompt for row in rows if not row.shifted)]
    if len(usual) < _LEAST_PROMPTS:
        too_few = f"Format alignment needs at least {_LEAST_PROMPTS} different prompts."
        return Survey(notes=(too_few,) if copies else ())
    # A prompt that the baseline has seen looks more usual than it is, and so do its copies.
    originals = dict.fromkeys(question.row.trace.prompt for question in copies)
    others = [prompt for prompt in usual if prompt not in originals]
    fitted = (others if len(others) >= _LEAST_PROMPTS else usual)[:_MOST_FITTED]
    asked = (question.prompt for question in (questions if needs_topics else copies))
    prompts = dict.fromkeys([*asked, *originals])
    try:
        embedder = workspace.embedder
        baseline = fit_baseline([Trace(prompt=prompt) for prompt in fitted], embedder, seed=seed)
    except OodguardError as error:
        return Survey(notes=(f"Format alignment and topics were not measured. {error}",))
    scored = baseline.assess([Trace(prompt=prompt) for prompt in prompts], embedder)
    names = [
        (with_keywords and ", ".join(topic.keywords[:_KEYWORDS])) or f"topic {topic.index + 1}"
        for topic in baseline.topics
    ]
    return Survey(
        alignment={
            each.trace.prompt: min(10**-axis.score, 1)
            for each in scored
            if (axis := each.assessment.axes.get("format"))
        },
        topics={each.trace.prompt: names[each.topic] for each in scored if needs_topics},
        notes=("The rows name no task (--map task=COLUMN), so their topics stand in.",)
        if needs_topics and len(names) > 1
        else (),
    )
