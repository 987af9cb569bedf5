"""Settings for the worker."""

from pydantic import Field

from oodguard._settings.section import Section


class WorkerSettings(Section):
    batch_size: int = Field(256, ge=1, le=4096)
    """Traces scored in one transaction."""
    poll_seconds: float = Field(1.0, gt=0)
    """How long an idle worker waits before it looks for work again."""
