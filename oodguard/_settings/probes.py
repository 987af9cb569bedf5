"""Settings for probes and the models that they call."""

from oodguard._settings.section import Section


class TargetSettings(Section):
    pass


class ProbeSettings(Section):
    pass
