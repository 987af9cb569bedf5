"""Advice as a document, in brief for the report, and as JSON."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from itertools import product
from typing import Any

from oodguard._core.documents.blocks import (
    Block,
    Chart,
    Document,
    Examples,
    Ground,
    Items,
    Range,
    Ranges,
    Section,
    Sentence,
    Series,
    Table,
    Tone,
)
from oodguard._core.formatting import UNKNOWN, as_percent, as_points, counted, number
from oodguard._core.intervals import LEVEL, Bounds, Interval
from oodguard._core.periods import describe
from oodguard._trace.records import Period
from oodguard._tuning.advice.analysis import actions
from oodguard._tuning.advice.analysis.caveats import caveats
from oodguard._tuning.advice.analysis.length import LengthResult
from oodguard._tuning.advice.analysis.modes import ModeResult, Standings
from oodguard._tuning.advice.analysis.personas import PersonaSpread
from oodguard._tuning.advice.analysis.result import Advice

_NO_WINNER = "no clear difference"
# The rest are a command away, and a report must fit an e-mail.
_MOST_TOPICS_NAMED = 5
_SHAPES = {
    "inverted_u": "an inverted U",
    "falls": "accuracy falls with length",
    "rises": "accuracy rises with length",
    "unclear": "no clear link",
}


def document_of(advice: Advice) -> Document:
    period = "" if advice.period == Period() else f", {describe(advice.period)}"
    sections = (
        _modes(advice),
        _topics(advice),
        _length(advice.length),
        _personas(advice.personas),
        _context(advice),
        _listing("caveats", "Bear in mind", caveats(advice), "warning"),
        _listing("next_steps", "Next", actions.next_steps(advice)),
    )
    return Document(
        title=f"Advice for app '{advice.app}'",
        subject=f"from {counted(advice.basis.used, 'verdict')}{period}",
        headline="What to do",
        grounds=tuple(map(Ground, actions.actions(advice))),
        sections=tuple(filter(None, sections)),
    )


def in_brief(advice: Advice) -> list[Block]:
    """Only what the verdicts support, which may be nothing."""
    blocks: list[Block] = []
    if advice.overall.comparisons:
        rows = tuple(
            (m.mode, f"{m.traces:,}", _share(m.accuracy, m.accuracy_interval), _tokens(m))
            for m in advice.overall.modes
        )
        blocks += [
            Sentence(actions.on_modes(advice)),
            Table("", ("Mode", "Verdicts", "Right (95% interval)", "Output tokens"), rows),
        ]
    # Topics are named by users' words, which only an `Examples` block may hold.
    blocks += [
        Examples(
            f"{mode} is best in {counted(len(topics), 'topic')}",
            keywords=tuple(f"“{topic}”" for topic in topics[:_MOST_TOPICS_NAMED]),
        )
        for mode, topics in actions.exceptions(advice).items()
    ]
    if advice.length and advice.length.best_range:
        blocks.append(Sentence(str(actions.on_length(advice.length))))
    if (personas := advice.personas) and personas.clear:
        gap = actions.points(personas.spread)
        blocks.append(Sentence(f"The best persona is right {gap} more often than the worst."))
    if generic := actions.on_context(advice):
        blocks.append(Sentence(generic))
    return blocks and [*blocks, *(Sentence(note, aside=True) for note in caveats(advice))]


def as_json(advice: Advice) -> dict[str, Any]:
    overall = asdict(advice.overall)
    parts = ("length", "personas", "context_use", "same_answers")
    return {
        "app": advice.app,
        "since": advice.period.since,
        "until": advice.period.until,
        "verdicts": advice.basis.used,
        "best_mode": advice.overall.best_mode,
        "actions": actions.actions(advice),
        "next_steps": actions.next_steps(advice),
        "notes": caveats(advice),
        "level": LEVEL,
        **{name: overall[name] for name in ("modes", "comparisons", "no_macro_f1")},
        "topics_from": advice.topics_from,
        "topic_tag": advice.topic_tag,
        "topics": [asdict(each) for each in advice.topics],
        **{name: (part := getattr(advice, name)) and asdict(part) for name in parts},
    }


def _listing(key: str, title: str, lines: list[str], tone: Tone = "plain") -> Section | None:
    return Section(key, title, (Items(tuple(lines), tone),)) if lines else None


def _modes(advice: Advice) -> Section | None:
    overall = advice.overall
    if not overall.modes:
        return None
    columns = ("Mode", "Traces", "Accuracy", "Macro-F1", "Output tokens")
    rows = tuple(
        (m.mode, f"{m.traces:,}", _share(m.accuracy, m.accuracy_interval), _f1(m), _cost(m))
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
    tables = [Table("", columns, rows, numeric=True)]
    if pairs:
        tables.append(
            Table("", ("Like with like", "Points", "Design", "Corrected p"), pairs, numeric=True)
        )
    notes = ["Ranges are 95% intervals."]
    if any(each.tokens_estimated for each in overall.modes):
        notes.append("Tokens with ~ are estimated from the text.")
    if not any(each.output_tokens for each in overall.modes):
        notes.append("No token cost, as neither `output_tokens` nor the reasoning was recorded.")
    if overall.no_macro_f1:
        notes.append(f"No macro-F1, as {overall.no_macro_f1}.")
    finding = f"{overall.best_mode} is best" if overall.best_mode else _verdict_of(overall)
    return Section("modes", "Modes", (*tables, _small_print(*notes)), gist=finding)


def _topics(advice: Advice) -> Section | None:
    if not any(each.comparisons for each in advice.topics):
        return None
    modes, leader = [m.mode for m in advice.overall.modes if m.compared], advice.overall.leader

    def row(table: Standings) -> tuple[str, ...]:
        accuracies = {each.mode: f"{each.accuracy:.1%}" for each in table.modes}
        lead = _lead_in(table, leader)
        return (
            table.topic or "",
            *(accuracies.get(mode, UNKNOWN) for mode in modes),
            _lead(*lead) if lead else UNKNOWN,
            _verdict_of(table),
        )

    columns = ("Topic", *modes, f"Lead of {leader}", "Best")
    ranked = _ranked_topics(advice)
    source = {"tag": f"the tag {advice.topic_tag}", "baseline": "the baseline"}
    table = Table("", columns, tuple(map(row, ranked)), numeric=True, ranges=_leads(ranked, leader))
    notes = [
        "The lead is in points, over the best other mode. Winners are corrected for many "
        "comparisons and intervals are not, so one may miss 0 with no winner named."
    ]
    if thin := len(advice.topics) - len(ranked):
        notes.append(f"Not shown: {counted(thin, 'topic')} with too few verdicts to compare.")
    blocks: tuple[Block, ...] = (table, *_f1_and_tokens(ranked, modes), _small_print(*notes))
    gist = f"from {source.get(advice.topics_from or '', 'clusters of the prompts')}"
    return Section("topics", "By topic", blocks, gist=gist)


def _leads(topics: list[Standings], leader: str) -> Ranges:
    """On one scale, with 0 in its middle."""
    leads = [_lead_in(each, leader) for each in topics]
    reach = max((abs(end) for lead in leads if lead for end in lead[1]), default=1)

    def drawn(lead: float, interval: Bounds, best: str | None) -> Range:
        value, low, high = (0.5 + each / reach / 2 for each in (lead, *interval))
        return Range(value, low, high, "good" if best == leader else "warning" if best else "plain")

    rows = ((lead and drawn(*lead, t.best_mode),) for lead, t in zip(leads, topics, strict=True))
    return Ranges(tuple(rows), (f"Lead of −{100 * reach:.0f}", f"+{100 * reach:.0f}"))


def _length(length: LengthResult | None) -> Section | None:
    if not length:
        return None
    rows = tuple(
        (
            "{:,} to {:,}".format(*band.tokens),
            f"{band.traces:,}",
            f"{band.accuracy:.1%}",
            _share(band.adjusted, band.adjusted_interval),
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
    table = Table("", ("Tokens", "Traces", "Accuracy", "At equal difficulty"), rows, numeric=True)
    blocks = (_length_chart(length), table, _small_print(*notes))
    return Section("length", "Length of reasoning", blocks, gist=_SHAPES[length.shape])


def _length_chart(length: LengthResult) -> Chart:
    least, most = length.best_range or (0, -1)
    ticks, marks = [], []
    for index, band in enumerate(length.bands):
        x, best = (
            (index + 0.5) / len(length.bands),
            least <= band.tokens[0] <= band.tokens[1] <= most,
        )
        ticks.append((x, "{:,} to {:,}".format(*band.tokens)))
        marks.append(
            (x, Range(band.adjusted, *band.adjusted_interval, "good" if best else "plain"))
        )
    series = Series("Accuracy", tuple(marks), tuple((x, mark.value) for x, mark in marks))
    return Chart("Accuracy at equal difficulty, by tokens of reasoning", tuple(ticks), (series,))


def _personas(personas: PersonaSpread | None) -> Section | None:
    if not personas:
        return None
    rows = tuple(
        (
            each.persona,
            f"{each.traces:,}",
            _share(each.accuracy, each.accuracy_interval),
            f"{each.shrunk:.1%}",
            UNKNOWN if each.macro_f1 is None else f"{each.macro_f1:.3f}",
        )
        for each in personas.ranking
    )
    table = Table("", ("Persona", "Traces", "Accuracy", "Shrunk", "Macro-F1"), rows, numeric=True)
    note = _small_print(
        "Shrunk is the accuracy to expect: drawn to the mean where traces are few, and",
        "on the same prompts." if personas.paired else "within topics, which is no experiment.",
    )
    gist = f"a spread of {actions.points(personas.spread)}" if personas.clear else _NO_WINNER
    return Section("personas", "Personas", (table, note), gist=gist)


def _context(advice: Advice) -> Section | None:
    use, same = advice.context_use, advice.same_answers
    rows, finding = [], ""
    if use:
        finding = f"{number(use.generic, 'share')} of {counted(use.traces, 'trace')} generic"
        rows += [
            ("Own context mentioned", f"{use.own:.1%}"),
            ("Other users' contexts mentioned", f"{use.others:.1%}"),
            ("Difference, in points", _lead(use.own - use.others, use.difference_interval)),
            ("Generic traces", _share(use.generic, use.generic_interval)),
        ]
    if same:
        label = f"Same answer for different users, on {counted(same.prompts, 'prompt')}"
        rows.append((label, _share(same.share, same.interval)))
    if not rows:
        return None
    note = "This reads traces with a context, judged or not. Some questions need no context."
    table = Table("", ("Measure", "Share"), tuple(rows), numeric=True)
    return Section(
        "context", "Use of the user's context", (table, _small_print(note)), gist=finding
    )


def _small_print(*notes: str) -> Sentence:
    return Sentence(" ".join(notes), aside=True)


def _ranked_topics(advice: Advice) -> list[Standings]:
    """Those with a comparison, from where the overall leader leads most to where it trails."""
    leader = advice.overall.leader
    compared = (table for table in advice.topics if table.comparisons)
    return sorted(compared, key=lambda table: -(_lead_in(table, leader) or [-2.0])[0])


def _lead_in(table: Standings, mode: str) -> tuple[float, Bounds] | None:
    """How far the mode is ahead of its strongest rival, which is negative where it trails."""
    leads = [(c.difference, c.interval) for c in table.comparisons if c.mode == mode]
    leads += [
        (-c.difference, (-c.interval[1], -c.interval[0]))
        for c in table.comparisons
        if c.against == mode
    ]
    return min(leads, default=None)


def _verdict_of(table: Standings) -> str:
    if table.best_mode:
        return table.best_mode
    if not table.comparisons:
        return "not compared"
    return "no single best" if any(each.clear for each in table.comparisons) else _NO_WINNER


def _share(share: float, interval: Bounds) -> str:
    return as_percent(Interval(share, *interval))


def _tokens(mode: ModeResult) -> str:
    return f"{'~' if mode.tokens_estimated else ''}{number(mode.output_tokens)}"


def _cost(mode: ModeResult) -> str:
    if not mode.output_tokens_interval:
        return _tokens(mode)
    return "{} ({:,.0f} to {:,.0f})".format(_tokens(mode), *mode.output_tokens_interval)


def _f1_and_tokens(topics: list[Standings], modes: list[str]) -> Iterator[Table]:
    """With only the columns that hold something."""
    measures: dict[str, Callable[[ModeResult], str]] = {
        "F1": lambda mode: UNKNOWN if mode.macro_f1 is None else f"{mode.macro_f1:.3f}",
        "Tokens": _tokens,
    }
    columns = {"Topic": [table.topic or "" for table in topics]}
    for (name, measure), mode in product(measures.items(), modes):
        found = (next((m for m in table.modes if m.mode == mode), None) for table in topics)
        cells = [measure(each) if each else UNKNOWN for each in found]
        if set(cells) != {UNKNOWN}:
            columns[f"{name}, {mode}"] = cells
    if len(columns) > 1:
        yield Table("", tuple(columns), tuple(zip(*columns.values(), strict=True)), numeric=True)


def _f1(mode: ModeResult) -> str:
    if mode.macro_f1 is None or not mode.macro_f1_interval:
        return UNKNOWN
    return "{:.3f} ({:.2f} to {:.2f})".format(mode.macro_f1, *mode.macro_f1_interval)


def _lead(difference: float, interval: Bounds) -> str:
    return as_points(Interval(difference, *interval))
