"""What a reader should know before trusting the advice. None of it quotes a trace."""

from collections.abc import Iterator

from oodguard._core.formatting import counted
from oodguard._tuning.advice.analysis.modes import MOST_MODES, MOST_TOPICS, Standings
from oodguard._tuning.advice.analysis.result import Advice, Basis


def caveats(advice: Advice) -> list[str]:
    notes = [*_on_design(advice.overall), *on_verdicts(advice.basis)]
    if advice.overall.modes and (count := advice.basis.without_mode):
        beyond = len(advice.overall.modes) == MOST_MODES
        rare = f", or one beyond the {MOST_MODES} commonest" if beyond else ""
        notes.append(f"Left out of the modes: {counted(count, 'trace')} with no mode{rare}.")
    if len(advice.topics) == MOST_TOPICS:
        notes.append(f"Only the {MOST_TOPICS} commonest topics are listed.")
    return notes


def _on_design(overall: Standings) -> Iterator[str]:
    comparisons = overall.comparisons
    if not all(each.paired for each in comparisons):
        yield (
            "Unpaired traffic is not an experiment. Modes are compared within topics, but whatever "
            "chose the mode may also have chosen the easier prompts."
        )
    if any(
        each.clear and overall.of(each.mode).accuracy < overall.of(each.against).accuracy
        for each in comparisons
    ):
        yield (
            "The plain accuracies point the other way, because the modes met different prompts "
            "(Simpson's paradox). The difference compares like with like."
        )
    if any(each.models_differ for each in comparisons):
        yield "The modes ran on different models, so a difference may be the model's."
    if comparisons and (rare := [each.mode for each in overall.modes if not each.compared]):
        yield f"Too few verdicts to be compared: {', '.join(rare)}."


def on_verdicts(basis: Basis) -> Iterator[str]:
    if basis.sampled < basis.found:
        newest = "the newest " if basis.newest_only else ""
        yield f"This reads {basis.sampled:,} of {newest}{basis.found:,} traces, drawn by prompt."
    if basis.reviewed:
        yield (
            f"Of the verdicts, {basis.reviewed:,} came from the review queue, which picks "
            "suspects. Accuracy here understates that of all traffic, perhaps more for one mode."
        )
    if basis.reviewed_left_out:
        left_out = counted(basis.reviewed_left_out, "verdict")
        yield f"Left out: {left_out} from the review queue, which picks suspects."
    if basis.thinned_out:
        yield (
            f"Left out: {counted(basis.thinned_out, 'verdict')}, since the review queue favours "
            "suspects. The rest are drawn by each one's chance of review, to be like the traffic."
        )
    if basis.instructions_set_aside:
        yield "Prompts are compared without the text that only some modes or personas have."
    if basis.unmatched_wrong:
        yield (
            f"Counted as wrong: {counted(basis.unmatched_wrong, 'answer')} missing or worded "
            "otherwise than `expected`. Where a paraphrase is right, give `correct`."
        )
    if basis.unmatched_left_out:
        yield (
            f"Left out: {counted(basis.unmatched_left_out, 'answer')} missing, or that only a "
            "reader could compare with `expected`. The rest may flatter the accuracy; give "
            "`correct`."
        )
