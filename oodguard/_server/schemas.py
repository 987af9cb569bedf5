"""The field types that requests share."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    TypeAdapter,
)

from oodguard._core.storable import storable_text
from oodguard._trace.records import Trace, as_utc, valid_app_name


@dataclass(frozen=True, kw_only=True)
class Row(Trace):
    """One model call. Only `prompt` is required. `history` may be in any provider's spelling."""

    history: tuple[Any, ...] = ()


TRACE_SCHEMA = TypeAdapter(Row).json_schema()


class Schema(BaseModel):
    # Unknown keys are let through, so that a newer SDK still works with an older server.
    model_config = ConfigDict(use_attribute_docstrings=True)


def one_given(**types: str) -> list[JsonValue]:
    """For `anyOf` or `oneOf`: a branch for each field, in which it is there and is not null."""
    return [
        {"required": [name], "properties": {name: {"type": kind}}} for name, kind in types.items()
    ]


def _clean(value: Any) -> Any:
    return storable_text(value) if isinstance(value, str) else value


def _time(value: Any) -> datetime:
    try:
        return as_utc(datetime.fromisoformat(value))
    except (TypeError, ValueError, OverflowError):
        raise ValueError("write it like 2026-03-14T09:30:00Z") from None


# JSON Schema's `\w` is ASCII alone and Swagger UI knows no `\p{L}`, so all of non-ASCII passes.
_APP_PATTERN = r"^([A-Za-z0-9_]|[^\x00-\x7f])([A-Za-z0-9_ .:@/-]|[^\x00-\x7f]){0,99}$"

Text = Annotated[str, BeforeValidator(_clean)]
Id = Annotated[str, Field(min_length=1), BeforeValidator(_clean)]
Time = Annotated[datetime, BeforeValidator(_time)]
AppName = Annotated[
    str,
    AfterValidator(valid_app_name),
    Field(json_schema_extra={"pattern": _APP_PATTERN}, examples=["default"]),
]


class Stored(Schema):
    """What was committed."""

    added: int
    repeated: int
    """Those that were stored already."""
