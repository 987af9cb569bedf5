"""Settings for the worker."""

from pydantic import Field

from oodguard._core.settings.section import Section


class WorkerSettings(Section):
    batch_size: int = Field(256, ge=1, le=4096)
    """How many traces are scored and stored at a time. A GPU gains from more."""
