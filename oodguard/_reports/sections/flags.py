"""How much was flagged, on which days and axes, and which checks failed."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from oodguard._core.documents.blocks import Bar, Bars, Block, Figures, Section, Sentence, Takeaway
from oodguard._core.formatting import number
from oodguard._evals.probes.stability.results import in_words
from oodguard._reports.scope import ReportScope, ratio
from oodguard._scoring.store import baselines
from oodguard._trace.records import AXES

# Sessions and retries make counts vary far more than a binomial test allows for. So the flag rate
# is called high only at this many times the promised rate.
_EXCESS = 3
# On a thin day, one odd session could make fewer.
_LEAST_FLAGS = 10
_MOST_CHECKS = 8
_CHECK = "check."  # The start of a check's name among the hourly totals.

_flag_rate = ratio("flagged", "scored")


def section(scope: ReportScope) -> Section | None:
    # The baseline that scored the period's end, or the active one where only totals are left.
    version = scope.sample[-1].assessment.baseline if scope.sample else None
    with scope.workspace.database.read() as connection:
        baseline = baselines.find(connection, scope.app, version)
    if not (baseline and scope.this["scored"]):
        return None
    promised = baseline.flag_rate
    figures = Figures.keyed(
        flag_rate=scope.figure("Flagged", _flag_rate, "share"),
        flagged=scope.figure("Flagged traces", lambda counts: counts["flagged"]),
        failed_check_rate=scope.figure("Failed a check", ratio("failed_check", "scored"), "share"),
    )
    promise = (
        f"Baseline {baseline.version}{', which is provisional,' if baseline.provisional else ''} "
        f"flags at most {number(promised, 'share')} of usual traffic."
    )
    absent = {"probe"} | {x for x in ("tools", "retrieval") if not scope.this[f"flagged.{x}"]}
    axes = {axis.capitalize(): f"flagged.{axis}" for axis in AXES if axis not in absent}
    blocks: list[Block] = [
        figures,
        Sentence(promise),
        Bars("Flag rate by day", tuple(_days(scope, promised)), "share", _EXCESS * promised),
        Bars("Flag rate by axis", _shares(scope, axes), "share", _EXCESS * promised),
        Sentence("A trace can be flagged on several axes.", aside=True),
    ]
    if not scope.sample:
        blocks.append(
            Sentence("No text is kept of this period, so it has no drift test or topics.")
        )
    if checks := _commonest_checks(scope):
        blocks.append(Bars("Failed checks", _shares(scope, checks), "share", _EXCESS * promised))
    return Section("flags", "Flag rate", tuple(blocks), tuple(_findings(scope, promised)))


def _excessive(counts: Mapping[str, int], promised: float) -> bool:
    return counts["flagged"] >= max(_LEAST_FLAGS, _EXCESS * promised * counts["scored"])


def _days(scope: ReportScope, promised: float) -> Iterator[Bar]:
    for bar, day in zip(scope.by_day(_flag_rate), scope.span.parts().values(), strict=True):
        yield replace(bar, tone="warning") if _excessive(scope.counts(day), promised) else bar


def _shares(scope: ReportScope, totals: Mapping[str, str]) -> tuple[Bar, ...]:
    figures = (scope.figure(label, ratio(name, "scored")) for label, name in totals.items())
    return tuple(Bar(figure.label, figure.value, figure.previous) for figure in figures)


def _commonest_checks(scope: ReportScope) -> dict[str, str]:
    names = [name for name, _ in (scope.this + scope.last).most_common() if name.startswith(_CHECK)]
    return {in_words(name.removeprefix(_CHECK)): name for name in names[:_MOST_CHECKS]}


def _findings(scope: ReportScope, promised: float) -> Iterator[Takeaway]:
    usual = f"usual is at most {number(promised, 'share')}"
    if _excessive(scope.this, promised):
        rate = number(_flag_rate(scope.this), "share")
        yield Takeaway("changed", f"{rate} of traces were flagged; {usual}.")
    elif days := [bar for bar in _days(scope, promised) if bar.tone == "warning"]:
        worst = max(days, key=lambda bar: bar.value or 0)
        rate = number(worst.value, "share")
        yield Takeaway("changed", f"{rate} of traces were flagged on {worst.label}; {usual}.")
