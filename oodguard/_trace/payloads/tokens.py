"""Reasoning between a model's own special tokens, which a server with no parser leaves in."""

import re
from typing import NamedTuple

from oodguard._trace.payloads.tags import Split


class _Tokens(NamedTuple):
    opening: str
    closing: str
    around_answer: tuple[str, ...] = ()
    in_prompt: bool = True
    """Whether the closing token is enough, for a template that puts the opening in the prompt."""


_FAMILIES = {
    "Apertus": _Tokens("<|inner_prefix|>", "<|inner_suffix|>"),
    "Apriel": _Tokens(
        "Here are my reasoning steps:",
        "[BEGIN FINAL RESPONSE]",
        ("[END FINAL RESPONSE]", "<|end|>"),
    ),
    "Command": _Tokens(
        "<|START_THINKING|>",
        "<|END_THINKING|>",
        ("<|START_RESPONSE|>", "<|END_RESPONSE|>", "<|START_TEXT|>", "<|END_TEXT|>"),
    ),
    "Gemma": _Tokens("<|channel>thought", "<channel|>", ("<turn|>",)),
    "Granite": _Tokens("Here is my thought process:", "Here is my response:", in_prompt=False),
    "Kimi": _Tokens("◁think▷", "◁/think▷"),
    "OpenThinker": _Tokens(
        "<|begin_of_thought|>",
        "<|end_of_thought|>",
        ("<|begin_of_solution|>", "<|end_of_solution|>"),
    ),
    "`ollama run`": _Tokens("Thinking...", "...done thinking.", in_prompt=False),
}
_CHANNEL = "<|channel|>"
_MESSAGE_END = re.compile(r"<\|(?:end|return|call|start)\|>")
_BARE_CHANNEL = re.compile(r"(?:\A(?:assistant)?|assistant)(analysis|commentary|final)")
_BARE_START = re.compile(r"(?:assistant)?analysis(?=[A-Z])")
_STARTS = (_CHANNEL, "<|start|>", "analysis", "assistant", *(f.opening for f in _FAMILIES.values()))


def split_tokens(text: str) -> Split | None:
    """
    >>> split_tokens("analysisAdd them.assistantfinalFour.")
    ('Add them.', 'Four.')
    """
    # On every watched call, and one letter is much the quickest to find.
    may_close = "|" in text or "◁" in text or ("[" in text and "[BEGIN " in text)
    if not (may_close or text.startswith(_STARTS)):
        return None
    if text.startswith((_CHANNEL, "<|start|>")):
        return _split_harmony(text)
    if text.startswith(("analysis", "assistant")) and (split := _split_bare_harmony(text)):
        return split
    return next(filter(None, (_split_between(text, each) for each in _FAMILIES.values())), None)


def _split_between(text: str, tokens: _Tokens) -> Split | None:
    reasoning, closed, answer = text.partition(tokens.closing)
    if text.startswith(tokens.opening):
        if not (closed or tokens.in_prompt):  # Plain words mark nothing by themselves.
            return None
    elif not (closed and tokens.in_prompt) or _is_talked_of(reasoning, tokens):
        return None
    for token in tokens.around_answer:
        answer = answer.replace(token, "")
    return reasoning.removeprefix(tokens.opening), answer


def _is_talked_of(before: str, tokens: _Tokens) -> bool:
    return tokens.opening in before or before.endswith((" ", "`", '"', "'")) or "```" in before


def _split_harmony(text: str) -> Split | None:
    messages = (each.partition("<|message|>") for each in text.split(_CHANNEL)[1:])
    return _by_channel(
        [(header.strip(), _MESSAGE_END.split(body, maxsplit=1)[0]) for header, _, body in messages]
    )


def _split_bare_harmony(text: str) -> Split | None:
    """Decoded with its special tokens skipped, so that only the channels' names are left."""
    if not (_BARE_START.match(text) or ("assistantfinal" in text and _BARE_CHANNEL.match(text))):
        return None
    parts = _BARE_CHANNEL.split(text)[1:]
    messages = zip(parts[::2], parts[1::2], strict=True)
    return _by_channel([each for each in messages if not each[1].startswith(" to=")])


def _by_channel(messages: list[tuple[str, str]]) -> Split | None:
    """`commentary` is neither part, nor is a header with a recipient: "analysis to=python"."""
    reasoning = [body.strip() for header, body in messages if header == "analysis"]
    answer = [body.strip() for header, body in messages if header.startswith("final")]
    return ("\n\n".join(reasoning), "\n\n".join(answer)) if reasoning or answer else None
