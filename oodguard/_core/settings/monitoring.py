"""Settings for embedding, baselines, drift tests, the monitors and the review queue."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from oodguard._core.settings.section import RESTART, SettingsTable

MOST_SCREENED = 80_000
"""The screen keeps three more vectors for each trace, and a fit must stay under 2 GB."""


class EmbeddingSettings(SettingsTable):
    model: Annotated[str, RESTART] = "all-MiniLM-L6-v2"
    """The default model, a folder, or any sentence-transformers model by name."""
    device: Annotated[str, RESTART] = "auto"
    """Where the model runs: `auto`, `cpu`, or a torch device such as `cuda:0`."""
    threads: Annotated[int | None, RESTART] = Field(None, ge=1)
    """CPU threads for the model. By default, one for each core."""
    precision: Annotated[Literal["auto", "int8", "full"], RESTART] = "auto"
    """The default model's, for new baselines. `auto` is `int8` on a CPU where that is faster."""


class BaselineSettings(SettingsTable):
    flag_rate: float = Field(0.01, gt=0, lt=0.5)
    """The largest share of usual traffic that may be flagged."""
    max_size: int = Field(20_000, ge=100)
    """The most traces in a baseline. A larger input is sampled down."""
    max_megabytes: int = Field(100, ge=1)
    """The most text in a baseline, with a repeated text counted once. More is sampled down."""
    warm_up: int = Field(1_000, ge=20)
    """Traces that an app with no baseline collects before it gets a provisional one."""
    screen: bool = False
    """Whether a new baseline embeds only odd-looking prompts, and estimates the rest."""
    # With the model and the rest of a worker, under 2 GB.
    cache_megabytes: int = Field(1_500, ge=1)
    """The most memory that each process gives to loaded baselines. Past it, some are read again."""

    @model_validator(mode="after")
    def _screen_fits(self) -> Self:
        if self.screen and self.max_size > MOST_SCREENED:
            raise ValueError(
                f"a baseline with the screen holds at most {MOST_SCREENED:,} traces; "
                "lower max_size, or turn screen off"
            )
        return self


class DriftSettings(SettingsTable):
    level: float = Field(0.01, gt=0, lt=0.5)
    """The largest share of quiet windows that may be called drift."""


class MonitorSettings(SettingsTable):
    false_incidents_per_month: float = Field(1.0, ge=1e-6, le=100)
    """How many false incidents an app may have in a month. Fewer means later alerts."""
    no_data_minutes: float = Field(15, gt=0, le=1e6)
    """The shortest silence that may open a `no_data` incident."""
    backlog_minutes: float = Field(15, gt=0, le=1e6)
    """How long a trace may wait to be scored before a `backlog` incident opens."""


class AssignRule(SettingsTable):
    to: str = Field(min_length=1, max_length=200)
    """The reviewer who gets the new items that match."""
    app: str | None = None
    """Matches only items of this app."""
    topic: int | str | None = None
    """Matches only items of this topic: its number, or one of its keywords."""
    tag: str | None = None
    """Matches only items with this tag: `name=value`, or a name alone."""


class ReviewSettings(SettingsTable):
    daily_budget: int = Field(50, ge=0, le=2_000)
    """The most items that join an app's queue in one UTC day. 0 turns the queue off."""
    sample_share: float = Field(0.4, ge=0.05, le=0.95)
    """The share of `daily_budget` that goes to the blind random sample."""
    expire_days: float = Field(14, gt=0, le=90)
    """An item that has waited this long leaves the queue."""
    assign: tuple[AssignRule, ...] = ()
    """Tables of `to`, and any of `app`, `topic` and `tag`. The first that matches assigns."""
