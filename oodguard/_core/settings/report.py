"""Settings for the weekly report."""

from typing import Annotated, Literal, get_args
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field

from oodguard._core.settings.section import Section

Day = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
DAYS: tuple[Day, ...] = get_args(Day)


def _full_name(day: object) -> object:
    return next((name for name in DAYS if str(day).lower() in (name, name[:3])), day)


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("must be an IANA time zone, such as Europe/Berlin or UTC") from None
    return name


class ReportSettings(Section):
    enabled: bool = True
    """Whether the worker writes and sends a report for each app every week."""
    day: Annotated[Day, BeforeValidator(_full_name)] = "monday"
    """The day on which the report is sent. It covers the seven days before."""
    hour: int = Field(9, ge=0, le=23)
    """The hour at which the report is sent, from 0 to 23."""
    timezone: Annotated[str, AfterValidator(_known_zone)] = "UTC"
    """The IANA time zone of the schedule, and of every day and time in a report."""

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)
