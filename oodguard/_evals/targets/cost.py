"""What calls cost. No tokenizer is known, so tokens are counted from bytes."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

from oodguard._core.settings.probes import TargetSettings
from oodguard._evals.targets.calls import TargetCall, answer_of
from oodguard._evals.targets.chat import texts_of
from oodguard._scoring.text.words import estimated_tokens
from oodguard._trace.payloads.draft import Reply

_TEMPLATE_TOKENS = 128
"""Room for a chat template, with the system prompt that some add by themselves, or for the
markup around a message or a tool."""


@dataclass(frozen=True, slots=True)
class Cost:
    calls: int = 0
    """To be sent."""
    cached: int = 0
    """Answered by the cache, or by an equal call of the same run."""
    input_tokens: int = 0
    """An estimate."""
    most_output_tokens: int = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def most_price(self, settings: TargetSettings) -> float | None:
        if settings.input_price is None and settings.output_price is None:
            return None
        asking = self.input_tokens * (settings.input_price or 0)
        return (asking + self.most_output_tokens * (settings.output_price or 0)) / 1e6


def cost_of(unsent: Sequence[TargetCall], cached: int, settings: TargetSettings) -> Cost:
    tokens = sum(estimated_tokens(*texts_of(call)) for call in unsent)
    return Cost(len(unsent), cached, tokens, len(unsent) * settings.max_tokens)


def most_tokens(call: TargetCall, settings: TargetSettings) -> int:
    """A bound, since no token is shorter than a byte."""
    size = sum(len(text.encode(errors="replace")) for text in texts_of(call))
    parts = 1 + len(call.before) + len(call.after) + len(call.tools)
    return size + parts * _TEMPLATE_TOKENS + settings.max_tokens


def used_tokens(call: TargetCall, reply: Reply) -> int:
    """As the target counted them, where it did."""
    asked = reply.input_tokens or estimated_tokens(*texts_of(call))
    written = reply.output_tokens or estimated_tokens(reply.reasoning, answer_of(reply))
    return asked + written
