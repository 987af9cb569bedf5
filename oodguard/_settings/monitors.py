"""Settings for the monitors."""

from pydantic import Field

from oodguard._settings.section import Section


class MonitorSettings(Section):
    false_incidents_per_month: float = Field(1.0, gt=0)
    """For each app, shared among all its monitors."""
