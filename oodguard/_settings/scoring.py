"""Settings for embedding, baselines and drift tests."""

from pydantic import Field

from oodguard._settings.section import Section


class EmbeddingSettings(Section):
    model: str = "all-MiniLM-L6-v2"
    """The default model, a folder, or any sentence-transformers model by name."""
    device: str = "auto"
    """`auto`, `cpu`, or a torch device such as `cuda:0`."""
    threads: int | None = Field(None, ge=1)
    """CPU threads for the model. By default, one for each core."""


class BaselineSettings(Section):
    flag_rate: float = Field(0.01, gt=0, lt=0.5)
    """The largest share of usual traffic that may be flagged."""
    max_size: int = Field(20_000, ge=100)
    """A larger input is sampled down to this many traces."""
    warm_up: int = Field(1_000, ge=20)
    """Traces that an app with no baseline collects before it gets a provisional one."""
    screen: bool = False
    """Whether a new baseline embeds only odd-looking prompts, and estimates the rest."""


class DriftSettings(Section):
    level: float = Field(0.01, gt=0, lt=0.5)
    """The largest share of quiet windows that may be called drift."""
