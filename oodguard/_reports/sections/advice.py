"""What the period's verdicts say about modes, length and context, where they say anything."""

from oodguard._core.documents.blocks import Section, Sentence
from oodguard._reports.scope import ReportScope
from oodguard._tuning.advice.advising import advise
from oodguard._tuning.advice.document import in_brief

# It gives an accuracy to within a point, and keeps the report's cost bounded.
_MOST_READ = 10_000


def section(scope: ReportScope) -> Section | None:
    """It has no finding: advice is no change in the traffic, so it never moves the verdict."""
    blocks = in_brief(advise(scope.workspace, scope.app, scope.span.period, most=_MOST_READ))
    more = f"From the verdicts of {scope.span.this}. The command oodguard advise reads all."
    return Section("advice", "Advice", (*blocks, Sentence(more, aside=True))) if blocks else None
