"""What a call cost, in the tokens that a router is charged for and that advice reports."""

from oodguard._scoring.text.words import estimated_tokens
from oodguard._trace.records import Trace

# More than any model writes. One absurd count must not outweigh all the others.
_MOST_TOKENS = 200_000


def output_tokens(trace: Trace) -> int:
    """As the provider counted them, reasoning included, or else estimated from the text."""
    if trace.output_tokens is not None:
        return min(max(trace.output_tokens, trace.reasoning_tokens or 0), _MOST_TOKENS)
    reasoning = trace.reasoning_tokens or estimated_tokens(trace.reasoning)
    return min(reasoning + estimated_tokens(trace.answer), _MOST_TOKENS)
