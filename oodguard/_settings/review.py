"""Settings for the review queue."""

from oodguard._settings.section import Section


class ReviewSettings(Section):
    pass
