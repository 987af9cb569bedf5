"""Settings for the monitors."""

from pydantic import Field

from oodguard._core.settings.section import Section


class MonitorSettings(Section):
    false_incidents_per_month: float = Field(1.0, ge=1e-6, le=100)
    """How many false incidents an app may have in a month. Fewer means later alerts."""
    no_data_minutes: float = Field(15, gt=0, le=1e6)
    """The shortest silence that may open a `no_data` incident."""
    backlog_minutes: float = Field(15, gt=0, le=1e6)
    """How long a trace may wait to be scored before a `backlog` incident opens."""
