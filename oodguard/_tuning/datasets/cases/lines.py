"""A case as a line of a fine-tuning file, or of a file for `audit`."""

from typing import Any

from oodguard._evals.audit.marking.rows import GOLD_REASONING, TASK_COLUMNS
from oodguard._evals.targets.calls import call_for
from oodguard._tuning.datasets.cases.cases import Case

STYLES = {
    "think": "<think>\n{reasoning}\n</think>\n\n{answer}",
    "tagged": "<reason>{reasoning}</reason><answer>{answer}</answer>",
    "explain": "{reasoning}\n\nFinal answer: {answer}",
    "direct": "{answer}",
}
"""How a reply sets out its reasoning."""


def chat_line(case: Case, style: str) -> dict[str, Any]:
    """Only `messages`, each with `role` and `content`: what OpenAI and TRL both read."""
    call = call_for(case.trace)
    form = STYLES[style if case.reasoning else "direct"]
    reply = form.format(reasoning=case.reasoning, answer=case.answer)
    turns = (("system", call.system), ("user", call.prompt), ("assistant", reply))
    return {"messages": [{"role": role, "content": text} for role, text in turns if text]}


def audit_line(case: Case) -> dict[str, Any]:
    """`user` and `session` stay, so that `forget` reaches the replies that an audit caches."""
    trace = case.trace
    line = {
        "id": trace.id,
        "prompt": trace.prompt,
        "system": trace.system,
        "context": trace.context,
        "expected": case.answer,
        GOLD_REASONING: case.reasoning,
        "task": next(filter(None, map(trace.tags.get, TASK_COLUMNS)), None),
        "was": "out of scope" if case.declined else "wrong" if case.corrected else "right",
        "session": trace.session,
        "user": trace.user,
    }
    return {name: value for name, value in line.items() if value}
