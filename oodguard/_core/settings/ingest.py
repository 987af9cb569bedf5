"""Settings for where traces come from, what is stored of them, and for how long."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

import re2
from pydantic import AfterValidator, ConfigDict, Field, StringConstraints

from oodguard._core.settings.section import SettingsTable
from oodguard._trace.records import DEFAULT_APP, valid_app_name

Sensitive = Literal["credential", "card", "email", "phone"]

_Label = Annotated[str, StringConstraints(pattern=r"^[a-z_]{1,30}$")]


class ConnectorSettings(SettingsTable):
    """One `[connectors.NAME]` table. Its other keys are the source's own options."""

    model_config = ConfigDict(extra="allow")

    type: str
    """The source's entry-point name, such as `follow` or `kafka`."""
    app: Annotated[str, AfterValidator(valid_app_name)] = DEFAULT_APP
    """The app that its traces belong to."""

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    def __repr_args__(self) -> Iterator[tuple[str, Any]]:
        # The options may hold a password.
        yield from (("type", self.type), ("app", self.app))


def _compilable(pattern: str) -> str:
    options = re2.Options()
    options.log_errors = False
    try:
        matches_nothing = re2.compile(pattern, options).search("")
    except re2.error:
        raise ValueError(
            "not an RE2 pattern. RE2 runs in linear time, and so has no look-around and no "
            "back-references"
        ) from None
    if matches_nothing:
        raise ValueError("the pattern matches empty text; make it need at least one character")
    return pattern


_Pattern = Annotated[str, StringConstraints(max_length=1_000), AfterValidator(_compilable)]


class PrivacySettings(SettingsTable):
    redact: tuple[Sensitive, ...] = ("credential", "card")
    """What is replaced before text is scored or stored: `credential`, `card`, `email`, `phone`."""
    patterns: dict[_Label, _Pattern] = Field(default_factory=dict, max_length=50)
    """More to redact: RE2 patterns, by the name that takes their place."""
    retention_days: float | None = Field(None, ge=1, le=36_500)
    """The age at which traces that nobody has reviewed are deleted. By default, never."""
    keep_text: bool = True
    """If false, a trace's text is dropped once it has been scored and monitored."""
