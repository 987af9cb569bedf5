"""Settings for judges: questions that a model answers about an app's traffic."""

import hashlib
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from oodguard._core.settings.section import SettingsTable
from oodguard._trace.records import DEFAULT_APP, valid_app_name
from oodguard._trace.scores import valid_score_name

SHIPPED: dict[str, dict[str, str]] = {
    "task_done": {
        "question": "Did the assistant do all that the user asked for, or give a full and right "
        "answer? What it only says that it did, where tools' results show otherwise, is not done.",
        "unit": "session",
    },
    "user_frustrated": {
        "question": "Does the user show frustration with the assistant, as by complaining of its "
        "answers, repeating a request that it missed, or giving up? Being upset about something "
        "else does not count.",
        "unit": "session",
        "good": "no",
    },
    "answer_supported": {
        "question": "Is each factual claim in the assistant's last reply supported by the "
        "passages, the tools' results or what was said before it?",
    },
}


class JudgeSettings(SettingsTable):
    target: str
    """The target that answers: a name from `[targets]`, or any other spelling of one."""
    question: str = Field(min_length=1, max_length=10_000)
    """To be answered yes or no. `task_done`, `user_frustrated` and `answer_supported` have one."""
    good: Literal["yes", "no"] = "yes"
    """The answer that means all is well. For `user_frustrated` it is `no`."""
    unit: Literal["call", "session"] = "call"
    """What is judged. For `task_done` and `user_frustrated` it is `session`."""
    apps: tuple[Annotated[str, AfterValidator(valid_app_name)], ...] = (DEFAULT_APP,)
    """The apps whose traffic the worker has judged. With none, only `oodguard judge` asks it."""
    sample_rate: float = Field(0.1, gt=0, le=1)
    """The share of calls or sessions that is judged, as far as the target's daily cap allows."""
    quiet_minutes: float = Field(15, ge=0, le=24 * 60)
    """How long after its last call a session is taken to be over."""
    max_characters: int = Field(24_000, ge=1_000)
    """The most text that the judge is shown. A longer session loses part of its middle."""

    @property
    def version(self) -> str:
        """Judgements are compared only with those of the same question, put to the same target."""
        asked = repr((self.question, self.unit, self.target, self.max_characters))
        return hashlib.blake2b(asked.encode(), digest_size=6).hexdigest()

    @property
    def bad_value(self) -> float:
        """The score of the answer that is not `good`. Yes is 1, and no is 0."""
        return float(self.good == "no")


def with_shipped(judges: Any) -> Any:
    """Fills in the judges that have a shipped one's name, as the settings are read."""
    if not isinstance(judges, dict):
        return judges
    return {
        valid_score_name(name): SHIPPED.get(name, {}) | given if isinstance(given, dict) else given
        for name, given in judges.items()
    }
