"""Settings for the sources that the worker reads."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict

from oodguard._core.settings.section import Section
from oodguard._trace.records import DEFAULT_APP, valid_app_name


class ConnectorSettings(Section):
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
