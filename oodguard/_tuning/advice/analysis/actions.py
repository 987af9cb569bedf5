"""What to do, in plain sentences. Commands stand between backticks."""

import shlex
from collections.abc import Iterator, Sequence

from oodguard._core.formatting import counted, number
from oodguard._core.intervals import Bounds
from oodguard._trace.records import DEFAULT_APP, Period
from oodguard._tuning.advice.analysis.length import LengthResult
from oodguard._tuning.advice.analysis.modes import FEWEST_UNITS, ModePair, Standings
from oodguard._tuning.advice.analysis.personas import PersonaSpread
from oodguard._tuning.advice.analysis.result import Advice

_AUDIT = "oodguard audit FILE --target URL --model NAME"
_MOST_NAMED = 4
# A cheaper mode is proposed where it saves this share of tokens, and loses at most this much.
# Both are judgements: less saving would not repay a change, and the loss is stated beside it.
_WORTH_SAVING = 0.2
_TOLERABLE_LOSS = 0.05
# Leaving out more could move an accuracy by as much as modes usually differ.
_MOST_UNGRADED = 0.1


def actions(advice: Advice) -> list[str]:
    """One is always about the modes. It comes first, unless they could not be compared."""
    others = [
        *_on_topics(advice),
        on_length(advice.length),
        _on_personas(advice.personas),
        on_context(advice),
    ]
    modes = on_modes(advice)
    said = [modes, *others] if advice.overall.comparisons else [*others, modes]
    return [sentence for sentence in said if sentence]


def next_steps(advice: Advice) -> list[str]:
    app = "" if advice.app == DEFAULT_APP else f" --app {shlex.quote(advice.app)}"
    if not advice.basis.used:
        return [
            f"Store rows that have `correct` or `expected`: `oodguard ingest FILE{app}`. Verdicts "
            "from `oodguard.feedback` and the review queue count too."
        ]
    comparisons = advice.overall.comparisons
    steps = []
    if not comparisons or not all(each.paired for each in comparisons):
        steps.append(
            f"Run the same prompts in each mode: `{_AUDIT} --mode all --store trial`, then "
            "`oodguard advise --app trial`."
        )
    if any(_on_topics(advice)):
        steps.append(f"See what a choice for each prompt would gain: `oodguard route replay{app}`.")
    if _is_generic(advice):
        steps.append(
            "Export the right traces that do use the context, to train on: "
            f"`oodguard dataset distill FILE{app}`."
        )
    if comparisons or advice.basis.reviewed or advice.basis.reviewed_left_out:
        steps.append(
            f"Before a change, keep the judged cases as a test for `audit`: "
            f"`oodguard dataset regression FILE{app}`."
        )
    return steps


def on_modes(advice: Advice) -> str:
    overall = advice.overall
    if not (closest := overall.closest):
        return _why_no_comparison(advice)
    doubt = "" if closest.paired else " The traffic is unpaired, so this is not an experiment."
    if advice.basis.unmatched_left_out > _MOST_UNGRADED * advice.basis.used:
        doubt += " Many answers could not be graded, which may favour one mode."
    if overall.best_mode:
        return (
            f"Use {closest.mode}: it is right {points(closest.difference)} more often than "
            f"{closest.against} ({_evidence(closest)}){_cost(overall, closest)}.{doubt}"
        )
    losers = list(dict.fromkeys(each.against for each in overall.comparisons if each.clear))
    verdict = "No clear difference between the modes"
    if losers:
        verdict = f"Avoid {_listed(losers)}, which another mode clearly beats. No mode is best"
    return (
        f"{verdict}: {closest.mode} is {points(closest.difference)} ahead of {closest.against} "
        f"({_evidence(closest)}).{_saving(overall, closest)}{doubt}"
    )


def on_length(length: LengthResult | None) -> str | None:
    if not length or length.shape == "unclear":
        return None
    among = "Among repeats of a prompt" if length.paired else "Among like prompts"
    if length.best_range:
        low, high = length.best_range
        scale = (
            f", for a prompt that usually takes {length.scaled_to:,}" if length.scaled_to else ""
        )
        return (
            f"Aim for {low:,} to {high:,} tokens of reasoning{scale}. {among}, both much shorter "
            "and much longer reasoning are wrong more often."
        )
    if length.shape == "rises":
        return f"Do not cut the reasoning short. {among}, shorter reasoning is wrong more often."
    return (
        f"Take long reasoning as a warning. {among} it is wrong more often, which may show a "
        "struggle that a limit would not cure."
    )


def on_context(advice: Advice) -> str | None:
    if not advice.context_use or not _is_generic(advice):
        return None
    return (
        f"The reasoning is mostly generic: {number(advice.context_use.generic, 'share')} of traces "
        "use the user's context no more than another user's. If answers should be personal, ask "
        "for that in the prompt, or train on the traces that are."
    )


def exceptions(advice: Advice) -> dict[str, list[str]]:
    """For each mode, the topics in which it is best although it is not best overall."""
    topics: dict[str, list[str]] = {}
    for table in advice.topics:
        if table.topic and table.best_mode not in (None, advice.overall.best_mode):
            topics.setdefault(str(table.best_mode), []).append(table.topic)
    return topics


def points(difference: float) -> str:
    return f"{100 * difference:z.1f} points"


def _in_points(interval: Bounds) -> str:
    return " to ".join(f"{100 * end:z.1f}" for end in interval)


def _why_no_comparison(advice: Advice) -> str:
    modes, used = advice.overall.modes, advice.basis.used
    if not used:
        when = "yet" if advice.period == Period() else "in this period"
        return f"No trace has a verdict {when}, so modes cannot be compared."
    if not modes:
        return "No judged trace names its `mode`, so modes cannot be compared."
    if len(modes) == 1:
        return (
            f"Only one mode, {modes[0].mode}, has verdicts, so there is nothing to compare it "
            f"with. It is right on {number(modes[0].accuracy, 'share')} of "
            f"{counted(modes[0].traces, 'trace')}."
        )
    if sum(each.compared for each in modes) < 2:
        least = sorted(each.units for each in modes)[-2]
        return (
            f"Too few verdicts to compare modes: the second most used has {least}, with a session "
            f"or a repeated prompt counted once. It takes {FEWEST_UNITS}, and hundreds for a "
            "small gap."
        )
    return "The modes were used on different topics, so they cannot be compared."


def _on_topics(advice: Advice) -> Iterator[str]:
    best = advice.overall.best_mode
    for mode, topics in exceptions(advice).items():
        yield f"{'But use' if best else 'Use'} {mode} for {_listed(topics, quoted=True)}."
    savings: dict[str, list[str]] = {}
    for table in advice.topics:
        if best and table.topic and (cheaper := _cheaper(table)) not in (None, best):
            savings.setdefault(str(cheaper), []).append(table.topic)
    for mode, topics in savings.items():
        yield (
            f"To save tokens, try {mode} for {_listed(topics, quoted=True)}, where it is "
            f"unlikely to lose over {100 * _TOLERABLE_LOSS:.0f} points."
        )


def _on_personas(personas: PersonaSpread | None) -> str | None:
    if not personas or not personas.clear:
        return None
    return (
        f"Prefer the persona {personas.best} to {personas.worst}: expect it to be right "
        f"{points(personas.spread)} more often."
    )


def _evidence(comparison: ModePair) -> str:
    basis = f"{comparison.units:,} pairs" if comparison.paired else "within topics"
    return f"95% interval {_in_points(comparison.interval)}, {basis}"


def _cost(table: Standings, comparison: ModePair) -> str:
    own, other = table.of(comparison.mode), table.of(comparison.against)
    if not own.output_tokens or not other.output_tokens:
        return ""
    about = "about " if own.tokens_estimated or other.tokens_estimated else ""
    return (
        f", for {about}{own.output_tokens:,.0f} output tokens a call against "
        f"{other.output_tokens:,.0f}"
    )


def _saving(table: Standings, closest: ModePair) -> str:
    if not (mode := _cheaper(table)):
        return ""
    loss = points(_loss(mode, closest))
    return f" To save tokens, try {mode}: it is unlikely to lose over {loss}."


def _cheaper(table: Standings) -> str | None:
    """Of the two leading modes, the one that saves tokens and is known to lose little."""
    if table.best_mode or not (closest := table.closest):
        return None
    tokens = {mode: table.of(mode).output_tokens or 0 for mode in (closest.mode, closest.against)}
    cheap, dear = sorted(tokens, key=tokens.__getitem__)
    saves = 0 < tokens[cheap] <= (1 - _WORTH_SAVING) * tokens[dear]
    beaten = any(each.clear and each.against == cheap for each in table.comparisons)
    return cheap if saves and not beaten and _loss(cheap, closest) <= _TOLERABLE_LOSS else None


def _loss(mode: str, comparison: ModePair) -> float:
    low, high = comparison.interval
    return max(-low if mode == comparison.mode else high, 0)


def _is_generic(advice: Advice) -> bool:
    return advice.context_use is not None and advice.context_use.generic_interval[0] > 0.5


def _listed(names: Sequence[str], *, quoted: bool = False) -> str:
    shown = [f"“{name}”" if quoted else name for name in names[:_MOST_NAMED]]
    if len(names) > _MOST_NAMED:
        shown.append(f"{len(names) - _MOST_NAMED} more")
    *most, last = shown
    return f"{', '.join(most)} and {last}" if most else last
