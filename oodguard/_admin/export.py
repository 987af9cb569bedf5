"""Stored traces with their assessments, in forms that `ingest` reads back."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from typing import Any

from oodguard._core.apps import require_app
from oodguard._core.workspace import Workspace
from oodguard._ingest.rows.values import defuse
from oodguard._scoring.store import assessments
from oodguard._trace.records import TRACE_FIELDS, Assessment, Period, Trace

Exported = tuple[Trace, Assessment | None]

_ASSESSMENT_COLUMNS = ("baseline", "score", "p_value", "flagged", "risk", "suspicion")


def stored_traces(
    workspace: Workspace, app: str, period: Period, *, flagged_only: bool = False
) -> Iterator[Exported]:
    """In order of time, in flat memory."""
    with workspace.database.read() as connection:
        require_app(connection, app)
        yield from assessments.stream(connection, app, period, flagged_only=flagged_only)


def as_json(trace: Trace, assessment: Assessment | None) -> dict[str, Any]:
    return trace.to_dict() | {"assessment": assessment and assessment.to_dict()}


def csv_lines(rows: Iterable[Exported]) -> Iterator[str]:
    """A header and a row for each trace. No cell can become a formula in a spreadsheet."""
    yield _csv_line([*TRACE_FIELDS, *_ASSESSMENT_COLUMNS, "reasons"])
    for trace, assessment in rows:
        scores = [getattr(assessment, name, None) for name in _ASSESSMENT_COLUMNS]
        reasons = "; ".join(reason.message for reason in assessment.reasons) if assessment else None
        yield _csv_line([*trace.to_dict().values(), *scores, reasons])


def _csv_line(values: Iterable[object]) -> str:
    line = io.StringIO()
    # Quoting all keeps a cell whole in a spreadsheet that splits on semicolons or tabs.
    csv.writer(line, quoting=csv.QUOTE_ALL, lineterminator="\n").writerow(map(_cell, values))
    return line.getvalue()


def _cell(value: object) -> str:
    if value is None:
        return ""
    return defuse(value) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
