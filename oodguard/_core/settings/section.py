"""The base of every table in `oodguard.toml`."""

from pydantic import BaseModel, ConfigDict


class SettingsTable(BaseModel):
    # A misspelt key is an error: ignoring it would silently leave the default in force.
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)
