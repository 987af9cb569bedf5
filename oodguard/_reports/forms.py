"""The forms in which a report is written to a file."""

import json
from collections.abc import Callable, Mapping

from oodguard._reports.html import to_html
from oodguard._reports.markdown import to_markdown
from oodguard._reports.report import Report


def to_json(report: Report) -> str:
    return json.dumps(report.to_dict(), allow_nan=False) + "\n"


FORMS: Mapping[str, Callable[[Report], str]] = {
    "html": to_html,
    "markdown": to_markdown,
    "json": to_json,
}
