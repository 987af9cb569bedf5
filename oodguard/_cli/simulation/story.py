"""What happens in the simulated fortnight, and when."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from oodguard._trace.records import DEFAULT_APP, AxisName, Period


@dataclass(frozen=True, slots=True, kw_only=True)
class StagedChange:
    """One change in the traffic."""

    name: str
    app: str = DEFAULT_APP
    summary: str
    axis: AxisName
    """Where it should show."""
    onset: datetime
    end: datetime | None
    """None if it is still going when the traffic ends."""

    def covers(self, time: datetime) -> bool:
        return self.onset <= time and (self.end is None or time < self.end)


@dataclass(frozen=True, slots=True)
class StagedDeploy:
    time: datetime
    version: str
    note: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Story:
    start: datetime
    baseline: Period
    """The quiet first week."""
    new_topic: StagedChange
    template_change: StagedChange
    collapse: StagedChange
    broken_tool: StagedChange
    stale_index: StagedChange
    deploys: tuple[StagedDeploy, ...]

    @property
    def episodes(self) -> tuple[StagedChange, ...]:
        """Those of the support assistant."""
        return self.new_topic, self.template_change, self.collapse

    def release_at(self, time: datetime) -> str:
        return next(each.version for each in reversed(self.deploys) if each.time <= time)


def story_until(end: datetime) -> Story:
    """A quiet day or more lies between episodes, so that each can end before the next begins."""

    def ago(days: int, hours: int = 0) -> datetime:
        return end - timedelta(days=days, hours=hours)

    start, wrapped, rolled_back, collapsed = ago(14), ago(3), ago(2, 6), ago(0, 18)
    return Story(
        start=start,
        baseline=Period(start, ago(7)),
        new_topic=StagedChange(
            name="new_topic",
            summary="A battery recall is in the news, and the assistant knows nothing of it",
            axis="task",
            onset=ago(5, 6),
            end=ago(4, 6),
        ),
        template_change=StagedChange(
            name="template_change",
            summary="A release wraps the mobile app's messages in JSON, until it is rolled back",
            axis="format",
            onset=wrapped,
            end=rolled_back,
        ),
        collapse=StagedChange(
            name="collapse",
            summary="A fine-tuned model goes out, and its reasoning shrinks to a few words",
            axis="reasoning",
            onset=collapsed,
            end=None,
        ),
        broken_tool=StagedChange(
            name="broken_tool",
            app="orders-agent",
            summary="The carrier's gateway goes down, and with it one of the agent's six tools",
            axis="tools",
            onset=ago(4),
            end=None,
        ),
        stale_index=StagedChange(
            name="stale_index",
            app="help-center",
            summary="The search index is restored from an old snapshot, and the answers go on",
            axis="retrieval",
            onset=ago(2),
            end=None,
        ),
        deploys=(
            StagedDeploy(start, "v2.3.0", "Refresh the help pages"),
            StagedDeploy(wrapped, "v2.4.0", "Move the mobile app to the new chat gateway"),
            StagedDeploy(rolled_back, "v2.4.1", "Roll back the chat gateway"),
            StagedDeploy(collapsed, "v2.5.0", "Switch to the fine-tuned model"),
        ),
    )
