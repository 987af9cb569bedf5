"""The reasoning and the answer of a completion, in each shape that TRL hands one over."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from oodguard._trace.payloads.split import split_reply

Turns = str | Sequence[Mapping[str, Any]]
"""A prompt or a completion: plain text, or chat messages."""

_REASONING_FIELDS = ("reasoning_content", "thinking", "reasoning")
_TAG = re.compile(r"<(/?)(think|thinking|thought|reason|reasoning|scratchpad)>")
# Characters enough for an opening tag, which a chat template may leave at the prompt's end.
_TAIL = 40


def read_completion(completion: Turns, prompt: Turns = "") -> tuple[str | None, str]:
    """The reasoning, or None where none is marked, and the answer.

    >>> read_completion("it is even </think> yes")
    ('it is even', 'yes')
    >>> read_completion("The answer is 4, unless", prompt="2 + 2? <think>")
    ('The answer is 4, unless', '')
    >>> read_completion([{"role": "assistant", "thinking": "2 + 2", "content": "4"}])
    ('2 + 2', '4')
    """
    said = [{"content": completion}] if isinstance(completion, str) else completion
    opened, thoughts, answer = _opened_by(prompt), [], ""
    for message in (each for each in said if each.get("role", "assistant") == "assistant"):
        thought = next(filter(None, map(message.get, _REASONING_FIELDS)), None)
        answer = _text(message.get("content")).strip()
        if thought is None:
            thought, answer = split_reply(_with_opening_tag(answer, opened))
        if thought is not None:
            thoughts.append(thought.strip())
        opened = ""
    return "\n\n".join(thoughts) if thoughts else None, answer


def _opened_by(prompt: Turns) -> str:
    """The tag that the prompt ends in, for the model to go on from."""
    if not isinstance(prompt, str):
        begun = prompt and prompt[-1].get("role") == "assistant"
        prompt = _text(prompt[-1].get("content")) if begun else ""
    tail = prompt.rstrip()[-_TAIL:]
    return next((t[0] for t in _TAG.finditer(tail) if not t[1] and t.end() == len(tail)), "")


def _with_opening_tag(text: str, opened: str) -> str:
    """A chat template may open the tag too, and that shows only in the closing one."""
    first = _TAG.search(text)
    if first and first[1]:
        return f"<{first[2]}>{text}"
    return text if first and not first.start() else opened + text


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content)
    return content or ""
