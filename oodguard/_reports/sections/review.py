"""How often answers are wrong, whether the flags find those, and the age of the review queue."""

from oodguard._core.documents.blocks import (
    Block,
    Figure,
    Figures,
    Section,
    Sentence,
    Table,
    Takeaway,
)
from oodguard._reports.scope import ReportScope
from oodguard._review.estimates import error_rates, queue_state


def errors_section(scope: ReportScope) -> Section | None:
    this = error_rates(scope.workspace, scope.app, scope.span.period)
    if not this.overall.traces:
        return None
    last = error_rates(scope.workspace, scope.app, scope.span.previous.period).overall
    blocks: list[Block] = []
    if this.overall.judged:
        groups = {"All": this.overall, "Flagged": this.flagged, "Unflagged": this.unflagged}
        rows = tuple((name, str(rate), f"{rate.judged:,}") for name, rate in groups.items())
        blocks += [
            Figures.keyed(
                error_rate=Figure("Wrong answers", this.overall.rate, last.rate, "share")
            ),
            Sentence(this.finding),
            Table("", ("Traces", "Wrong (95% interval)", "Verdicts"), rows),
        ]
    blocks += [Sentence(note, aside=bool(this.overall.judged)) for note in this.notes]
    blocks += [Sentence(str(judge)) for judge in this.judges]
    rise = f"The error rate rose to {this.overall} from {last} {scope.span.last}."
    findings = (Takeaway("changed", rise),) if this.overall.clearly_above(last) else ()
    return Section("errors", "Error rate", tuple(blocks), findings)


def queue_section(scope: ReportScope) -> Section | None:
    this = queue_state(scope.workspace, scope.app, scope.span.period)
    last = queue_state(scope.workspace, scope.app, scope.span.previous.period)
    if not (this.waiting or this.reviewed or last.reviewed):
        return None
    figures = Figures.keyed(
        waiting_for_review=Figure("Waiting for review", this.waiting),
        reviewed=Figure("Reviewed", this.reviewed, last.reviewed),
    )
    return Section("queue", "Review queue", (figures, Sentence(str(this))))
