"""A reply's log-probabilities, summed up as they arrive, so that no token is kept."""

from oodguard._trace.payloads.fields import fields_of, first, is_a, items

# OpenAI and vLLM write this for a token whose log-probability they do not have.
_SENTINEL = -9999


class LogProbs:
    """
    >>> seen = LogProbs()
    >>> seen.add([{"logprob": -0.5}, {"logProbability": -1.5}, -9999.0, None])
    >>> seen.summary()
    (-1.0, -1.5)
    """

    __slots__ = ("_count", "_least", "_sum")

    def __init__(self) -> None:
        self._count, self._sum, self._least = 0, 0.0, 0.0

    def __bool__(self) -> bool:
        return self._count > 0

    def add(self, tokens: object) -> None:
        """The chosen tokens, in any provider's spelling, or their bare numbers."""
        for token in items(tokens):
            stated = token if is_a(token, (float, int)) else _stated_by(token)
            # Rounding may put a certain token just above 0. NaN fails both comparisons.
            if is_a(stated, (float, int)) and _SENTINEL < stated < 1:
                logprob = min(0.0, float(stated))
                self._count += 1
                self._sum += logprob
                self._least = min(self._least, logprob)

    def summary(self) -> tuple[float, float] | tuple[None, None]:
        """The mean and the least."""
        return (self._sum / self._count, self._least) if self._count else (None, None)


def _stated_by(token: object) -> object:
    fields = fields_of(token)
    stated = first(fields, "logprob", "logProbability", "log_probability")
    # Protobuf's JSON leaves out a number that is 0.
    return 0.0 if stated is None and first(fields, "tokenId", "token_id") is not None else stated
