"""What an evaluation made of a call or a session: a number with a name."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from oodguard._trace.errors import InputError

MOST_SCORES = 50
"""Of one trace, which carries them all wherever it is read. More suggests ids used as names."""
LONGEST_NAME = 100

_LABELS = dict.fromkeys(("true", "yes", "pass", "passed", "correct"), 1.0)
_LABELS |= dict.fromkeys(("false", "no", "fail", "failed", "incorrect"), 0.0)
# Past this, a sum of squares over a day's scores could overflow.
_LARGEST = 1e100


@dataclass(frozen=True, slots=True, kw_only=True)
class Score:
    """Raises `InputError` for a name or a value that cannot be stored."""

    app: str | None = None
    """None where the sender did not say: the trace's id alone then finds it."""
    trace_id: str = ""
    """Or the provider's id of its reply."""
    session: str | None = None
    """Set where it is of that whole conversation or run. It then needs no `trace_id`."""
    key: int | None = None
    """Of the stored trace, where the sender knows which of those with that id it means."""
    time: datetime
    name: str
    value: float
    reason: str | None = None

    def __post_init__(self) -> None:
        valid_score_name(self.name)
        if (value := as_number(self.value)) is None:
            raise InputError(f"The score {self.name!r} must be a finite number.")
        object.__setattr__(self, "value", value)


def as_number(value: Any) -> float | None:
    """None for what is no finite number, and no word for a pass or a failure.

    >>> [as_number(each) for each in (3, "0.5", True, "FAIL", "good", float("nan"))]
    [3.0, 0.5, 1.0, 0.0, None, None]
    """
    try:
        number = float(_LABELS.get(value.strip().lower(), value) if type(value) is str else value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if abs(number) < _LARGEST else None


def valid_score_name(name: object) -> str:
    if isinstance(name, str) and name.strip() and len(name) <= LONGEST_NAME and name.isprintable():
        return name
    raise InputError(f"A score's name takes 1 to {LONGEST_NAME} printable characters.")


def valid_scores(scores: object) -> dict[str, float]:
    """Without those that are None or NaN, which is how evaluators say that they failed."""
    if not isinstance(scores, Mapping):
        raise InputError('Give scores as names and numbers, as in {"helpful": 0.9}.')
    if len(scores) > MOST_SCORES:
        raise InputError(f"A trace takes at most {MOST_SCORES} scores. Send fewer names.")
    valid = {}
    for name, value in scores.items():
        valid_score_name(name)
        if (number := as_number(value)) is not None:
            valid[name] = number
        elif not _is_missing(value):
            raise InputError(f"The score {name!r} must be a finite number, or true or false.")
    return valid


def _is_missing(value: Any) -> bool:
    try:
        return value is None or (type(value) is str and not value) or math.isnan(float(value))
    except (TypeError, ValueError, OverflowError):
        return False
