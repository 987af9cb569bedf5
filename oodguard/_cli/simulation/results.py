"""What the pipeline made of each part of the story."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from oodguard._cli.simulation.staging import APP
from oodguard._cli.simulation.story import Story
from oodguard._core.formatting import labelled
from oodguard._core.scored import Scored
from oodguard._core.workspace import Workspace
from oodguard._incidents.incident import Incident
from oodguard._incidents.store import incidents
from oodguard._scoring.store import assessments
from oodguard._trace.records import Period

# Far more traces than the simulator makes.
_ALL = 100_000


@dataclass(frozen=True, slots=True, kw_only=True)
class EpisodeResult:
    app: str
    summary: str
    onset: datetime
    traces: int
    flagged: int
    incidents: list[Incident]
    example: Scored | None
    """The flagged trace with the median score: a typical one, not the most striking."""

    @property
    def size(self) -> str:
        return f"{self.flagged / self.traces:.0%} of {self.traces:,}"

    @property
    def said(self) -> str:
        return "\n".join(map(_in_brief, self.incidents)) or "nothing"

    def to_dict(self) -> dict[str, Any]:
        names = ("app", "summary", "onset", "traces", "flagged")
        plain = {name: getattr(self, name) for name in names}
        return plain | {"incidents": [each.kind for each in self.incidents]}


def _in_brief(incident: Incident) -> str:
    tool = incident.evidence.involved.get("tool", "").partition(": ")[0]
    return f"{incident.severity}: {incident.title}\n{labelled(incident.kind, tool)}"


def findings(workspace: Workspace, story: Story) -> list[EpisodeResult]:
    quiet = Period(story.baseline.until, story.new_topic.onset)
    return [
        _finding(workspace, APP, "Traffic like the first week's", quiet, with_example=False),
        *(
            _finding(workspace, episode.app, episode.summary, Period(episode.onset, episode.end))
            for episode in (*story.episodes, story.broken_tool, story.stale_index)
        ),
    ]


def _finding(
    workspace: Workspace, app: str, summary: str, period: Period, *, with_example: bool = True
) -> EpisodeResult:
    assert period.since
    with workspace.database.read() as connection:
        scored = [each.scored for each in assessments.scored(connection, app, period, _ALL)]
        overlapping = incidents.during(connection, app, period)
    flagged = [each for each in scored if each.assessment.flagged]
    flagged.sort(key=lambda each: each.assessment.score)
    return EpisodeResult(
        app=app,
        summary=summary,
        onset=period.since,
        traces=len(scored),
        flagged=len(flagged),
        incidents=[each for each in overlapping if each.opened_at in period],
        example=flagged[len(flagged) // 2] if flagged and with_example else None,
    )
