"""What a reviewer, the application or a log says of an answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from oodguard._trace.scores import Score, valid_scores

Source = Literal["review", "feedback", "correct", "expected"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    id: str | None = None
    """Chosen by the sender, so that a retry is recognised and not stored twice."""
    app: str | None = None
    """None where the sender did not say: the trace's id alone then finds it."""
    trace_id: str = ""
    session: str | None = None
    """Set where it judges that whole conversation or run. It then needs no `trace_id`."""
    time: datetime
    author: str
    source: Source = "feedback"
    correct: bool | None = None
    in_scope: bool | None = None
    answer: str | None = None
    """What the answer should have been."""
    reasoning: str | None = None
    """What the reasoning should have been."""
    note: str | None = None
    undone_at: datetime | None = None


APPLICATION = "application"
"""The author of feedback that came with no token."""

FINDINGS = ("correct", "in_scope", "answer", "note")
"""What feedback may say in a verdict."""

Feedback = Verdict | Score


def feedback_in(said: Mapping[str, Any]) -> list[Feedback]:
    """From a verdict's fields and `scores`. Scores alone make no verdict."""
    fields = {name: value for name, value in said.items() if name != "scores"}
    verdict = Verdict(**fields)
    about = {name: getattr(verdict, name) for name in ("app", "trace_id", "session", "time")}
    scores = valid_scores(said.get("scores", {}))
    given: list[Feedback] = [Score(name=n, value=value, **about) for n, value in scores.items()]
    return [verdict, *given] if fields.keys() & FINDINGS else given
