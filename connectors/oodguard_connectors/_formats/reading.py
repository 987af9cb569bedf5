"""What the formats share. A record's values may be of any type, or JSON in a string."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from oodguard import Trace
from oodguard.connectors import LoggedCall, from_json


def mapping(value: object) -> Mapping[str, Any]:
    """Empty unless it is an object."""
    parsed = from_json(value)
    if isinstance(parsed, list) and all(isinstance(pair, tuple) for pair in parsed):
        return {text(pair[0]): pair[-1] for pair in parsed if pair}  # A Parquet map, in pandas.
    return parsed if isinstance(parsed, Mapping) else {}


def items(value: object) -> Sequence[Any]:
    """Empty unless it is a list."""
    return value if isinstance(value, list | tuple) else ()


def text(value: object) -> str:
    """Empty unless it is text."""
    return value if isinstance(value, str) else ""


def first(record: Mapping[str, Any], *names: str) -> Any:
    """The first of these fields that is set."""
    return next((record[name] for name in names if record.get(name) is not None), None)


def traces_of_each(calls: Iterable[LoggedCall]) -> Iterator[Trace]:
    """Every readable call of a record, and only then a ValueError for those that are not."""
    reasons = []
    for call in calls:
        try:
            yield call.trace()
        except ValueError as error:
            reasons.append(str(error))
    if reasons:
        raise ValueError(reasons[0] + (f" ({len(reasons)} calls)" if len(reasons) > 1 else ""))
