"""Settings for embedding, baselines and drift tests."""

from typing import Self

from pydantic import Field, model_validator

from oodguard._core.settings.section import Section

MOST_SCREENED = 80_000
"""The screen keeps three more vectors for each trace, and a fit must stay under 2 GB."""


class EmbeddingSettings(Section):
    model: str = "all-MiniLM-L6-v2"
    """The default model, a folder, or any sentence-transformers model by name."""
    device: str = "auto"
    """Where the model runs: `auto`, `cpu`, or a torch device such as `cuda:0`."""
    threads: int | None = Field(None, ge=1)
    """CPU threads for the model. By default, one for each core."""


class BaselineSettings(Section):
    flag_rate: float = Field(0.01, gt=0, lt=0.5)
    """The largest share of usual traffic that may be flagged."""
    max_size: int = Field(20_000, ge=100)
    """The most traces in a baseline. A larger input is sampled down."""
    warm_up: int = Field(1_000, ge=20)
    """Traces that an app with no baseline collects before it gets a provisional one."""
    screen: bool = False
    """Whether a new baseline embeds only odd-looking prompts, and estimates the rest."""

    @model_validator(mode="after")
    def _screen_fits(self) -> Self:
        if self.screen and self.max_size > MOST_SCREENED:
            raise ValueError(
                f"a baseline with the screen holds at most {MOST_SCREENED:,} traces; "
                "lower max_size, or turn screen off"
            )
        return self


class DriftSettings(Section):
    level: float = Field(0.01, gt=0, lt=0.5)
    """The largest share of quiet windows that may be called drift."""
