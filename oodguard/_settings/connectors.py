"""Settings for the sources that the worker reads."""

from pydantic import ConfigDict

from oodguard._records import DEFAULT_APP
from oodguard._settings.section import Section


class ConnectorSettings(Section):
    """One `[connectors.NAME]` table. Its other keys are the source's own options."""

    model_config = ConfigDict(extra="allow")

    type: str
    """The source's entry-point name, such as `follow` or `kafka`."""
    app: str = DEFAULT_APP
    """The app that its traces belong to."""
