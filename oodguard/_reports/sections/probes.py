"""Whether answers held when the model was asked again."""

from collections.abc import Iterator

from oodguard._core.documents.blocks import (
    Bar,
    Bars,
    Block,
    Examples,
    Figure,
    Figures,
    Quote,
    Section,
    Sentence,
    Table,
    Takeaway,
)
from oodguard._core.formatting import counted, number
from oodguard._evals.probes.overview import Overview, overview
from oodguard._evals.probes.stability.results import MEASURES, in_words
from oodguard._reports.scope import ReportScope

_QUOTED = 3


def section(scope: ReportScope) -> Section | None:
    this, last = (
        overview(scope.workspace, scope.app, span.period)
        for span in (scope.span, scope.span.previous)
    )
    if not (this.target or this.probed.traces or this.daily):
        return None
    means = {
        name: Figure(in_words(name), this.probed.means[name], last.probed.means[name], "share")
        for name in MEASURES
        if this.probed.means[name] is not None
    }
    probed = Figure("Traces probed", this.probed.traces, last.probed.traces or None)
    blocks = [Figures.keyed(probed=probed, **means), *_details(this), *_daily(this)]
    paused = [f"Probing has paused: {this.problem}"] if this.problem else []
    return Section("probes", "Probes", (*blocks, *map(Sentence, paused)), _findings(this))


def _details(found: Overview) -> Iterator[Block]:
    if not found.probed.traces:
        return
    shown = MEASURES[:2]
    rows = tuple(
        (group.name, f"{group.traces:,}", *(number(group.means[name], "share") for name in shown))
        for group in found.groups
        if group.traces
    )
    if rows:
        yield Table("By kind of trace", ("Traces", "Probed", *map(in_words, shown)), rows)
    if bars := tuple(Bar(in_words(k.kind), k.moved / k.compared) for k in found.kinds):
        yield Bars("Variants that gave a new answer", bars, "share", least_scale=0.5)
    if quotes := tuple(Quote(each.result.id, each.prompt) for each in found.shakiest[:_QUOTED]):
        yield Examples("The least steady answers", quotes=quotes)


def _daily(found: Overview) -> Iterator[Block]:
    if days := len({check.day for check in found.daily if check.conclusive}):
        swapped = sum(check.swapped for check in found.daily)
        outcome = f"differed from the first ones on {swapped}" if swapped else "showed no change"
        yield Sentence(f"The daily set was asked on {counted(days, 'day')}. Its replies {outcome}.")


def _findings(found: Overview) -> tuple[Takeaway, ...]:
    if any(check.swapped for check in found.daily):
        return (Takeaway("changed", "The daily set's replies differ from its first ones."),)
    return ()
