"""Text that incidents, reports, alerts and probes have taken from traces.

A keyword comes from many traces at once, so no keyword or quote of an app can be shown to be free
of the subject. All go; the figures stay.
"""

from collections import Counter
from collections.abc import Collection
from functools import partial
from typing import Any

from oodguard._admin.forget.footprint import Footprint
from oodguard._admin.store import erasure
from oodguard._core.workspace import Workspace
from oodguard._reports.report import Report
from oodguard._trace.textless import LONGEST_LABEL

# How an incident words the value that stands out: "eu: 80% of these calls, 5% of others".
_SHARES = "of these calls"

WITHOUT_TEXT: dict[str, erasure.Rewrite] = {
    "incidents": lambda evidence: evidence | {"keywords": []},
    "reports": lambda report: Report.from_dict(report).without_text().to_dict(),
    "alerts": lambda alert: alert | {"content": {"examples": [], "html": None}},
}


def scrub_copies(workspace: Workspace, found: Footprint, *, dry: bool) -> Counter[str]:
    changes: dict[str, erasure.Rewrite] = {
        documents: partial(_scrubbed, change, found.labels)
        for documents, change in WITHOUT_TEXT.items()
    }
    if found.has_context:
        changes["probes"] = _without_swaps
    counts: Counter[str] = Counter()
    for documents, change in changes.items():
        with workspace.database.read() if dry else workspace.database.write() as connection:
            apps = sorted(found.apps)
            if not dry:
                erasure.interrupt_monitors(connection, apps)
            counts[documents] = erasure.rewrite(connection, documents, apps, change, dry=dry)
    if not dry:
        with workspace.database.write() as connection:
            erasure.interrupt_monitors(connection, sorted(found.apps))
            erasure.drop_sketches(connection, sorted(found.apps))
    return counts


def _scrubbed(change: erasure.Rewrite, labels: Collection[str], document: Any) -> Any:
    return _unlabelled(change(document), labels)


def _without_swaps(result: dict[str, Any]) -> dict[str, Any]:
    """Another user's trace may have been asked with the subject's context."""
    blank = {"answer": None, "sent": None}
    variants = [v | blank if v["kind"] == "swap_context" else v for v in result["variants"]]
    return result | {"variants": variants}


def _unlabelled(value: Any, labels: Collection[str]) -> Any:
    if isinstance(value, dict):
        return {name: _unlabelled(each, labels) for name, each in value.items()}
    if isinstance(value, list):
        return [_unlabelled(each, labels) for each in value]
    if isinstance(value, str) and _SHARES in value:
        named, colon, shares = value.rpartition(": ")
        for start in range(max(0, len(named) - LONGEST_LABEL), len(named)):
            if named[start:] in labels and named[start - 1 : start] in ("", " "):
                return f"{named[:start]}[forgotten]{colon}{shares}"
    return value
