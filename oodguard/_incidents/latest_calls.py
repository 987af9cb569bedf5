"""An incident's newest calls, one by one, since hourly totals are too slow to show a rollback."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from oodguard._core.formatting import counted
from oodguard._core.scored import Scored
from oodguard._core.workspace import Workspace
from oodguard._incidents.incident import Incident
from oodguard._scoring.assessing import counts_of
from oodguard._scoring.store import history
from oodguard._trace.records import AXES

NEWEST = 30
"""How many calls say how things are now."""


@dataclass(frozen=True, slots=True)
class Calls:
    """A run of calls that is not empty."""

    first: datetime
    last: datetime
    counts: Counter[str]
    """Named as in `_ingest.store.totals`."""
    remarks: Counter[str]
    """By code, the reasons that neither flag nor fail a call, such as `slow_reply`."""

    @classmethod
    def of(cls, calls: Sequence[Scored]) -> "Calls":
        times, counts = [], Counter[str]()
        for time, name, value in (count for each in calls for count in counts_of(each)):
            times.append(time)
            counts[name] += value
        reasons = (reason for each in calls for reason in each.assessment.reasons)
        remarks = Counter(reason.code for reason in reasons if reason.axis not in (*AXES, "check"))
        return cls(min(times), max(times), counts + Counter(received=len(calls)), remarks)

    def __str__(self) -> str:
        counts = self.counts
        parts = [f"{counts['flagged']:,} flagged", f"{counts['failed_check']:,} failed a check"]
        named = ((name.partition("check.")[2], n) for name, n in counts.most_common())
        if checks := [f"{code}: {n:,}" for code, n in named if code]:
            parts[-1] += f" ({', '.join(checks)})"
        parts += [f"{count:,} with {code}" for code, count in self.remarks.items()]
        if reasoned := counts["with_reasoning"]:
            words = counted(round(counts["reasoning_words"] / reasoned), "word")
            parts.append(f"a mean of {words} of reasoning")
        return (
            f"Of the newest {counted(counts['scored'], 'call')}, up to "
            f"{self.last:%Y-%m-%d %H:%M:%S} UTC: {', '.join(parts)}"
        )


def latest_calls(workspace: Workspace, incident: Incident, most: int) -> list[Scored]:
    """Oldest first, up to now or to the incident's end. Empty if no monitor of calls opened it."""
    if incident.row is None:
        return []
    until = incident.resolved_at or datetime.max.replace(tzinfo=UTC)
    with workspace.database.read() as connection:
        rows = history.newest(connection, incident.app, until, incident.resolved_row, most)
    return [row.scored for row in rows]


def how_it_is_now(workspace: Workspace, incident: Incident) -> str | None:
    """An open incident's size is that of its bad stretch, and stays when the cause has gone."""
    calls = [] if incident.resolved_at else latest_calls(workspace, incident, NEWEST)
    return str(Calls.of(calls)) if calls else None
