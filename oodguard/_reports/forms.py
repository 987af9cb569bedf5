"""The forms in which a report is written to a file."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from oodguard._core.documents.blocks import Figures
from oodguard._reports.html import to_html
from oodguard._reports.markdown import to_markdown
from oodguard._reports.report import Report


def to_document(report: Report) -> dict[str, Any]:
    """What programs get. These keys are public, so nothing here says how the report is drawn."""
    blocks = (block for section in report.sections for block in section.blocks)
    figures = (each for block in blocks if isinstance(block, Figures) for each in block.figures)
    return {
        "app": report.app,
        "since": report.since.isoformat(),
        "until": report.until.isoformat(),
        "timezone": report.timezone,
        "created_at": report.created_at.isoformat(),
        "verdict": report.verdict,
        "findings": [
            {"section": section.key, "level": finding.level, "text": finding.text}
            for section, finding in report.findings
        ],
        "figures": {f.key: {"value": f.value, "previous": f.previous} for f in figures if f.key},
    }


def to_json(report: Report) -> str:
    return json.dumps(to_document(report), allow_nan=False) + "\n"


FORMS: Mapping[str, Callable[[Report], str]] = {
    "html": to_html,
    "markdown": to_markdown,
    "json": to_json,
}
