"""The forms in which a report is written to a file."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from oodguard._core.documents.blocks import Figures
from oodguard._core.documents.html import to_mail
from oodguard._core.documents.markdown import to_markdown
from oodguard._reports.report import Report


def as_json(report: Report) -> dict[str, Any]:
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


def to_html(report: Report) -> str:
    return to_mail(report.document)


FORMS: Mapping[str, Callable[[Report], str]] = {
    "html": to_html,
    "markdown": lambda report: to_markdown(report.document),
    "json": lambda report: json.dumps(as_json(report), allow_nan=False) + "\n",
}
