"""Settings for the dashboard."""

from oodguard._settings.section import Section


class DashboardSettings(Section):
    pass
