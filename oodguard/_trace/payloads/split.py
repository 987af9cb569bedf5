"""Splitting the text of a reply into reasoning and answer."""

from oodguard._trace.payloads.fields import Fields, as_json, first, from_json
from oodguard._trace.payloads.prose import split_prose
from oodguard._trace.payloads.tags import split_harmony, split_tags

REASONING_KEYS = (
    "reasoning",
    "reason",
    "thinking",
    "think",
    "thought",
    "thoughts",
    "chain_of_thought",
    "steps",
)
ANSWER_KEYS = ("answer", "final_answer")

# The finish reasons with which providers and local servers say that a reply ran into a limit.
CUT_OFF = frozenset(
    {"length", "limit", "incomplete", "max_tokens", "max_output_tokens", "max_completion_tokens"}
    | {"max_len", "max_length", "max_new_tokens", "max_predicted_tokens_reached", "model_length"}
    | {"context_length_reached", "model_context_window_exceeded"}
    | {"error_limit", "time_limit", "token_limit"}
)


def is_cut_off(finish_reason: str | None) -> bool:
    """Whether a provider's finish reason says that the reply ran out of tokens."""
    return finish_reason is not None and finish_reason.lower() in CUT_OFF


def split_reply(text: str, finish_reason: str | None = None) -> tuple[str | None, str]:
    """The reasoning, or None, and the answer, without outer whitespace. Takes linear time.

    Reasoning that is marked and empty stays "": it shows that the model gave none, as in a
    collapse, where None may only mean that it was not captured.

    >>> split_reply("<think>2 and 2 make 4.</think> Four.")
    ('2 and 2 make 4.', 'Four.')
    >>> split_reply("Each has 6, and 6 * 3 = 18. So the answer is 18.")
    ('Each has 6, and 6 * 3 = 18.', '18')
    >>> split_reply("Some models write <think> first.")
    (None, 'Some models write <think> first.')
    """
    text = text.strip()
    # A reply that was cut off has no closing statement, whatever its last words are.
    parts = _marked(text) or (None if is_cut_off(finish_reason) else split_prose(text))
    return (parts[0].strip(), parts[1].strip()) if parts else (None, text)


def split_marked(text: str) -> tuple[str | None, str]:
    """Like `split_reply`, but only on markup: for text that the provider calls the answer."""
    text = text.strip()
    parts = _marked(text)
    return (parts[0].strip(), parts[1].strip()) if parts else (None, text)


def reasoning_in(fields: Fields) -> str:
    """The reasoning of a structured reply, with a list of steps one to a line."""
    found = first(fields, *REASONING_KEYS)
    return "\n".join(map(as_json, found)) if isinstance(found, list) else as_json(found)


def _marked(text: str) -> tuple[str, str] | None:
    parts = _split_json(text) if text.startswith("{") else None
    if parts is None and ("<" in text or "THINK]" in text):
        parts = split_harmony(text) or split_tags(text)
    if parts is None and text.endswith("```"):
        parts = _split_fenced(text)
    return parts


def _split_fenced(text: str) -> tuple[str, str] | None:
    """A structured reply in a code fence, after one line of introduction at most."""
    lead, _, code = text[:-3].partition("```")
    if "\n" in lead.strip():
        return None
    code = code.removeprefix("json").removeprefix("JSON").removeprefix("xml").strip()
    if code.startswith("{"):
        return _split_json(code)
    return split_tags(code) if not lead and code.endswith("</answer>") else None


def _split_json(text: str) -> tuple[str, str] | None:
    data = from_json(text)
    if not isinstance(data, dict):
        return None
    fields = {key.lower().replace(" ", "_"): value for key, value in data.items()}
    answer = first(fields, *ANSWER_KEYS)
    if answer is None or first(fields, *REASONING_KEYS) is None:
        return None
    return reasoning_in(fields), as_json(answer)
