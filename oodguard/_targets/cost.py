"""What calls cost. No tokenizer is known, so tokens are counted from bytes."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

from oodguard._payloads.draft import Reply
from oodguard._probes.calls import Call
from oodguard._settings.probes import TargetSettings
from oodguard._targets.target import turns

_BYTES_A_TOKEN = 4
_TEMPLATE_TOKENS = 128
"""Room for a chat template, with the system prompt that some add by themselves."""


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


def cost_of(unsent: Sequence[Call], cached: int, settings: TargetSettings) -> Cost:
    tokens = sum(-(-_request_bytes(call) // _BYTES_A_TOKEN) for call in unsent)
    return Cost(len(unsent), cached, tokens, len(unsent) * settings.max_tokens)


def most_tokens(call: Call, settings: TargetSettings) -> int:
    """A bound, since no token is shorter than a byte."""
    return _request_bytes(call) + _TEMPLATE_TOKENS + settings.max_tokens


def used_tokens(call: Call, reply: Reply) -> int:
    """As the target counted them, where it did."""
    asked = reply.input_tokens or -(-_request_bytes(call) // _BYTES_A_TOKEN)
    written = reply.output_tokens or -(-_bytes(reply.reasoning, reply.answer) // _BYTES_A_TOKEN)
    return asked + written


def _request_bytes(call: Call) -> int:
    return _bytes(call.system, *(turn["content"] for turn in turns(call)))


def _bytes(*texts: str | None) -> int:
    return sum(len(text.encode(errors="replace")) for text in texts if text)
