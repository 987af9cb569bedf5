"""Settings for what is stored, and for how long."""

from oodguard._settings.section import Section


class PrivacySettings(Section):
    pass
