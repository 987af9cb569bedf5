"""Why a judged trace is not in a dataset."""

from enum import Enum


class Omission(Enum):
    """Each value says what such traces are, and how to get them in where that can be done."""

    NOT_REVIEWED = "No reviewer has judged them. Review them, or pass --any-verdict."
    NOT_SCORED = "They are not scored yet. Run `oodguard worker --once`, once there is a baseline."
    NOT_FLAGGED = "They are not flagged, so not out of distribution."
    NO_TEXT = "Their text was not kept."
    FORGOTTEN = "`forget` is erasing them."
    OUT_OF_SCOPE = "They are out of scope. A patch set can teach a reply to them: --decline TEXT."
    NO_RIGHT_ANSWER = "No right answer is known. Give one with `oodguard review verdict --answer`."
    NOT_RIGHT = "The model's own reply is not known to be right as it stands."
    NO_RIGHT_REASONING = (
        "The answer is corrected and the reasoning is not, which would teach the model to skip "
        "it. Give the right reasoning too, or pass --style direct."
    )
    FAILED_CHECK = "The reply is cut off, loops, or has a false step or a contradiction."
    TOOL_CALL = "The reply calls a tool, whose definition is not stored."
    FALLBACK = "A guard's fallback answered, not the model."
    NO_REASONING = "The model's reasoning is absent, hidden or only summarised."
    NO_CONTEXT = (
        "They have no `context` that tells their user from others, or too little reasoning to "
        "show its use."
    )
    GENERIC = "The reasoning would suit any other user as well."
    REDACTED_TARGET = "The reply holds a redaction label, which the model would learn to write."
    MARKUP = "The text holds a chat template's control token, or a stray reasoning tag."
    TOO_LONG = "They are too long to train on whole."
    CONFLICTING = "The same question has right answers that disagree. Review them again."
    DUPLICATE = "Another case asks the same, or nearly."
    TOO_MANY_DECLINED = "They are out of scope, and more such would teach the model to refuse."
    OVER_SIZE = "The set is full. Raise --size for more."

    @property
    def code(self) -> str:
        return self.name.lower()
