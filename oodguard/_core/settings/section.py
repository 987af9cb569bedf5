"""The base of every table in `oodguard.toml`."""

from pydantic import BaseModel, ConfigDict
from pydantic.fields import FieldInfo

RESTART = "needs a restart"
"""Annotates a setting that a running process cannot change. Every other follows the file."""


class SettingsTable(BaseModel):
    # A misspelt key is an error: ignoring it would silently leave the default in force.
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


def needs_restart(setting: FieldInfo) -> bool:
    return RESTART in setting.metadata
