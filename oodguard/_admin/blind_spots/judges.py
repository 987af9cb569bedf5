"""Judgements that gave no score."""

from collections.abc import Iterator
from datetime import datetime

from oodguard._admin.blind_spots.spots import BlindSpot
from oodguard._core.formatting import app_flag
from oodguard._core.workspace import Workspace
from oodguard._review.estimates import app_judge
from oodguard._review.store import judgements

# One or two may be the fault of their traces. From this many, most failing is the judge's.
_ENOUGH_TO_TELL = 5


def unread_judgements(workspace: Workspace, since: datetime) -> Iterator[BlindSpot]:
    for name, judge in workspace.settings.judges.items():
        for app in judge.apps:
            with workspace.database.read() as connection:
                counts = judgements.problems_since(connection, app_judge(app, name, judge), since)
            read, unread = counts.pop(None, 0), sum(counts.values())
            if unread:
                yield BlindSpot(
                    "judges",
                    "ticket" if unread > read and unread >= _ENOUGH_TO_TELL else "note",
                    f"In the last day {unread:,} of {read + unread:,} judgements by '{name}' in "
                    f"app '{app}' gave no score, most often because "
                    f"{max(counts, key=counts.__getitem__)}.",
                    f"Try another target or question with `oodguard judge {name}{app_flag(app)}`.",
                    app,
                )
