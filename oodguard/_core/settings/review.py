"""Settings for the review queue."""

from pydantic import Field

from oodguard._core.settings.section import Section


class AssignRule(Section):
    to: str = Field(min_length=1, max_length=200)
    """The reviewer who gets the new items that match."""
    app: str | None = None
    """Matches only items of this app."""
    topic: int | str | None = None
    """Matches only items of this topic: its number, or one of its keywords."""
    tag: str | None = None
    """Matches only items with this tag: `name=value`, or a name alone."""


class ReviewSettings(Section):
    daily_budget: int = Field(50, ge=0, le=2_000)
    """The most items that join an app's queue in one UTC day. 0 turns the queue off."""
    sample_share: float = Field(0.4, ge=0.05, le=0.95)
    """The share of `daily_budget` that goes to the blind random sample."""
    expire_days: float = Field(14, gt=0, le=90)
    """An item that has waited this long leaves the queue."""
    assign: tuple[AssignRule, ...] = ()
    """Tables of `to`, and any of `app`, `topic` and `tag`. The first that matches assigns."""
