"""Advice as JSON, and as the titled parts that the terminal and the dashboard show."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from itertools import product
from typing import Any

from oodguard._core.documents.blocks import Table
from oodguard._core.formatting import UNKNOWN, counted, number
from oodguard._core.intervals import LEVEL, Bounds
from oodguard._tuning.advice.analysis.actions import actions, in_points, next_steps, points
from oodguard._tuning.advice.analysis.caveats import caveats
from oodguard._tuning.advice.analysis.length import LengthResult
from oodguard._tuning.advice.analysis.modes import ModeResult, Standings
from oodguard._tuning.advice.analysis.personas import PersonaSpread
from oodguard._tuning.advice.analysis.result import Advice

NO_WINNER = "no clear difference"

_SHAPES = {
    "inverted_u": "an inverted U",
    "falls": "accuracy falls with length",
    "rises": "accuracy rises with length",
    "unclear": "no clear link",
}


@dataclass(frozen=True, slots=True)
class Part:
    title: str
    finding: str
    tables: tuple[Table, ...]
    small_print: str = ""


def as_json(advice: Advice) -> dict[str, Any]:
    overall = asdict(advice.overall)
    parts = ("length", "personas", "context_use", "same_answers")
    return {
        "app": advice.app,
        "since": advice.period.since,
        "until": advice.period.until,
        "verdicts": advice.basis.used,
        "best_mode": advice.overall.best_mode,
        "actions": actions(advice),
        "next_steps": next_steps(advice),
        "notes": caveats(advice),
        "level": LEVEL,
        **{name: overall[name] for name in ("modes", "comparisons", "no_macro_f1")},
        "topics_from": advice.topics_from,
        "topic_tag": advice.topic_tag,
        "topics": [asdict(each) for each in advice.topics],
        **{name: (part := getattr(advice, name)) and asdict(part) for name in parts},
    }


def modes_part(advice: Advice) -> Part | None:
    overall = advice.overall
    if not overall.modes:
        return None
    columns = ("Mode", "Traces", "Accuracy", "Macro-F1", "Output tokens")
    rows = tuple(
        (m.mode, f"{m.traces:,}", share_within(m.accuracy, m.accuracy_interval), _f1(m), _cost(m))
        for m in overall.modes
    )
    pairs = tuple(
        (
            f"{each.mode} over {each.against}",
            _lead(each.difference, each.interval),
            "paired" if each.paired else "unpaired",
            "<0.001" if each.p_value < 0.001 else f"{each.p_value:.3f}",
        )
        for each in overall.comparisons
    )
    tables = [Table("", columns, rows)]
    if pairs:
        tables.append(Table("", ("Like with like", "Points", "Design", "Corrected p"), pairs))
    notes = ["Ranges are 95% intervals."]
    if any(each.tokens_estimated for each in overall.modes):
        notes.append("Tokens with ~ are estimated from the text.")
    if not any(each.output_tokens for each in overall.modes):
        notes.append("No token cost, as neither `output_tokens` nor the reasoning was recorded.")
    if overall.no_macro_f1:
        notes.append(f"No macro-F1, as {overall.no_macro_f1}.")
    finding = f"{overall.best_mode} is best" if overall.best_mode else verdict_of(overall)
    return Part("Modes", finding, tuple(tables), " ".join(notes))


def topics_part(advice: Advice) -> Part | None:
    if not any(each.comparisons for each in advice.topics):
        return None
    modes, leader = [m.mode for m in advice.overall.modes if m.compared], advice.overall.leader

    def row(table: Standings) -> tuple[str, ...]:
        accuracies = {each.mode: f"{each.accuracy:.1%}" for each in table.modes}
        lead = lead_in(table, leader)
        return (
            table.topic or "",
            *(accuracies.get(mode, UNKNOWN) for mode in modes),
            _lead(*lead) if lead else UNKNOWN,
            verdict_of(table),
        )

    columns = ("Topic", *modes, f"Lead of {leader}", "Best")
    ranked = ranked_topics(advice)
    source = {"tag": f"the tag {advice.topic_tag}", "baseline": "the baseline"}
    thin = len(advice.topics) - len(ranked)
    return Part(
        "By topic",
        f"from {source.get(advice.topics_from or '', 'clusters of the prompts')}",
        (Table("", columns, tuple(map(row, ranked))), *_f1_and_tokens(ranked, modes)),
        "The lead is in points, over the best other mode. Winners are corrected for many "
        "comparisons and intervals are not, so one may miss 0 with no winner named."
        + (
            f" Not shown: {counted(thin, 'topic')} with too few verdicts to compare."
            if thin
            else ""
        ),
    )


def length_part(length: LengthResult | None) -> Part | None:
    if not length:
        return None
    rows = tuple(
        (
            "{:,} to {:,}".format(*band.tokens),
            f"{band.traces:,}",
            f"{band.accuracy:.1%}",
            share_within(band.adjusted, band.adjusted_interval),
        )
        for band in length.bands
    )
    notes = [
        "Lengths are compared among repeats of one prompt."
        if length.paired
        else "Difficulty is judged by topic, prompt length and how other modes and models did, "
        "which leaves some of it out."
    ]
    if length.scaled_to:
        notes.append(f"Tokens are rescaled to a prompt that usually takes {length.scaled_to:,}.")
    if length.unfinished:
        notes.append(f"Left out: {counted(length.unfinished, 'trace')} cut off or with no answer.")
    table = Table("", ("Tokens", "Traces", "Accuracy", "At equal difficulty"), rows)
    return Part("Length of reasoning", _SHAPES[length.shape], (table,), " ".join(notes))


def personas_part(personas: PersonaSpread | None) -> Part | None:
    if not personas:
        return None
    rows = tuple(
        (
            each.persona,
            f"{each.traces:,}",
            share_within(each.accuracy, each.accuracy_interval),
            f"{each.shrunk:.1%}",
            UNKNOWN if each.macro_f1 is None else f"{each.macro_f1:.3f}",
        )
        for each in personas.ranking
    )
    return Part(
        "Personas",
        f"a spread of {points(personas.spread)}" if personas.clear else NO_WINNER,
        (Table("", ("Persona", "Traces", "Accuracy", "Shrunk", "Macro-F1"), rows),),
        "Shrunk is the accuracy to expect: drawn to the mean where traces are few, and "
        + ("on the same prompts." if personas.paired else "within topics, which is no experiment."),
    )


def context_part(advice: Advice) -> Part | None:
    use, same = advice.context_use, advice.same_answers
    rows, finding = [], ""
    if use:
        finding = f"{number(use.generic, 'share')} of {counted(use.traces, 'trace')} generic"
        rows += [
            ("Own context mentioned", f"{use.own:.1%}"),
            ("Other users' contexts mentioned", f"{use.others:.1%}"),
            ("Difference, in points", _lead(use.own - use.others, use.difference_interval)),
            ("Generic traces", share_within(use.generic, use.generic_interval)),
        ]
    if same:
        label = f"Same answer for different users, on {counted(same.prompts, 'prompt')}"
        rows.append((label, share_within(same.share, same.interval)))
    if not rows:
        return None
    note = "This reads traces with a context, judged or not. Some questions need no context."
    table = Table("", ("Measure", "Share"), tuple(rows))
    return Part("Use of the user's context", finding, (table,), note)


def ranked_topics(advice: Advice) -> list[Standings]:
    """Those with a comparison, from where the overall leader leads most to where it trails."""
    leader = advice.overall.leader
    compared = (table for table in advice.topics if table.comparisons)
    return sorted(compared, key=lambda table: -(lead_in(table, leader) or [-2.0])[0])


def lead_in(table: Standings, mode: str) -> tuple[float, Bounds] | None:
    """How far the mode is ahead of its strongest rival, which is negative where it trails."""
    leads = [(c.difference, c.interval) for c in table.comparisons if c.mode == mode]
    leads += [
        (-c.difference, (-c.interval[1], -c.interval[0]))
        for c in table.comparisons
        if c.against == mode
    ]
    return min(leads, default=None)


def verdict_of(table: Standings) -> str:
    if table.best_mode:
        return table.best_mode
    if not table.comparisons:
        return "not compared"
    return "no single best" if any(each.clear for each in table.comparisons) else NO_WINNER


def share_within(share: float, interval: Bounds) -> str:
    return f"{share:.1%} ({in_points(interval)})"


def tokens(mode: ModeResult) -> str:
    return f"{'~' if mode.tokens_estimated else ''}{number(mode.output_tokens)}"


def _cost(mode: ModeResult) -> str:
    if not mode.output_tokens_interval:
        return tokens(mode)
    return "{} ({:,.0f} to {:,.0f})".format(tokens(mode), *mode.output_tokens_interval)


def _f1_and_tokens(topics: list[Standings], modes: list[str]) -> Iterator[Table]:
    """With only the columns that hold something."""
    measures: dict[str, Callable[[ModeResult], str]] = {
        "F1": lambda mode: UNKNOWN if mode.macro_f1 is None else f"{mode.macro_f1:.3f}",
        "Tokens": tokens,
    }
    columns = {"Topic": [table.topic or "" for table in topics]}
    for (name, measure), mode in product(measures.items(), modes):
        found = (next((m for m in table.modes if m.mode == mode), None) for table in topics)
        cells = [measure(each) if each else UNKNOWN for each in found]
        if set(cells) != {UNKNOWN}:
            columns[f"{name}, {mode}"] = cells
    if len(columns) > 1:
        yield Table("", tuple(columns), tuple(zip(*columns.values(), strict=True)))


def _f1(mode: ModeResult) -> str:
    if mode.macro_f1 is None or not mode.macro_f1_interval:
        return UNKNOWN
    return "{:.3f} ({:.2f} to {:.2f})".format(mode.macro_f1, *mode.macro_f1_interval)


def _lead(difference: float, interval: Bounds) -> str:
    return f"{100 * difference:+z.1f} ({in_points(interval)})"
