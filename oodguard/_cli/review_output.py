"""The readable forms of the review commands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from rich.text import Text

from oodguard._cli.output import one_line, out, print_json, printable, table, when

if TYPE_CHECKING:
    from oodguard._review.estimates import QueueState
    from oodguard._review.reviewing import JudgedTrace, ReviewCase
    from oodguard._review.rules.error_rates import Estimates
    from oodguard._review.rules.precedence import CurrentVerdict
    from oodguard._review.shown_scores import ShownScore
    from oodguard._review.store.queue import Item
    from oodguard._scoring.opinion import SecondOpinion
    from oodguard._trace.verdicts import Verdict

# About two screens of characters. A longer text shows its start and its end.
_MOST_SHOWN = 8_000
# These are shortened a message at a time.
_BEFORE, _AFTER = "Before this call", "After this call"


def print_items(items: Sequence[Item]) -> None:
    now = datetime.now(UTC)
    rows = table("Item", "App", "Topic", "Reviewer", "Prompt")
    for item in items:
        rows.add_row(
            str(item.key),
            item.app,
            one_line(" ".join([str(item.topic), *item.keywords[:1]]), 20),
            one_line(item.holder(now) or item.assignee or "", 20),
            one_line(item.prompt, max(30, out.width - 50)),
        )
    out.print(rows)


def print_case(case: ReviewCase) -> None:
    from oodguard._review.rules.sessions import transcript

    item, trace = case.item, case.trace
    out.rule(f"Item {item.key}: trace {one_line(item.trace_id, 32)}, {item.app}, {when(item.time)}")
    parts = {
        "Context": trace.context,
        _BEFORE: transcript(case.before),
        "Prompt": trace.prompt,
        "Passages": "\n\n".join(trace.passages),
        "Reasoning": trace.reasoning,
        "Answer": "(not recorded)" if trace.answer is None else trace.answer or "(empty)",
        "Tool calls": "\n".join(f"{c.get('name')} {c.get('arguments')}" for c in trace.tool_calls),
        "Second opinion": _opinion(case.second_opinion),
        "Expected": trace.expected,
        _AFTER: transcript(case.after),
        "Scores": "\n".join(map(_score_line, case.scores)),
        "Most unusual": "\n".join(f"{r.axis}: {one_line(r.message, 300)}" for r in case.reasons),
        "Nearest usual": "\n".join(one_line(near.prompt, 200) for near in case.neighbors),
    }
    for title, text in parts.items():
        if text:
            out.print(Text(title, "bold"))
            shown = text if title in (_BEFORE, _AFTER) else _shortened(text)
            out.print(f"{printable(shown)}\n", soft_wrap=not out.is_terminal)
    if trace.session:
        out.print(f"Your verdict is on the whole of session {one_line(trace.session, 60)}.")


def _score_line(score: ShownScore) -> str:
    return one_line(". ".join(filter(None, [f"{score.name}: {score.said}", score.reason])), 600)


def _opinion(opinion: SecondOpinion | None) -> str | None:
    return "\n".join(filter(None, (opinion.headline, opinion.answer))) if opinion else None


def _shortened(text: str) -> str:
    if len(text) <= _MOST_SHOWN:
        return text
    half = _MOST_SHOWN // 2
    return f"{text[:half]}\n[{len(text) - _MOST_SHOWN:,} more characters]\n{text[-half:]}"


def print_outcome(
    outcome: JudgedTrace, *, as_json: bool = False, with_history: bool = False
) -> None:
    if as_json:
        from oodguard._review.json_output import ItemHistory

        print_json(asdict(ItemHistory.of(outcome)))
        return
    verdict = outcome.verdict
    said = f"{_says(verdict)}, by {one_line(verdict.author)}" if verdict else "no verdict"
    out.print(f"Item {outcome.key}: {said}. {_revealed(outcome)}".strip())
    for score in outcome.scores:
        out.print(_score_line(score))
    if with_history and outcome.history:
        rows = table("Time", "Author", "Source", "Verdict", "Correction and note")
        for each in outcome.history:
            texts = filter(None, (each.answer, each.reasoning, each.note))
            rows.add_row(
                when(each.time),
                one_line(each.author, 30),
                each.source,
                _says(each)
                + (", of the session" if each.session else "")
                + (" (undone)" if each.undone_at else ""),
                "\n".join(map(one_line, texts)),
            )
        out.print(rows)


def _says(verdict: Verdict | CurrentVerdict) -> str:
    answer = {True: "right", False: "wrong", None: "undecided"}[verdict.correct]
    return answer + {True: ", in scope", False: ", out of scope", None: ""}[verdict.in_scope]


def _revealed(outcome: JudgedTrace) -> str:
    """What the blind review hid until the verdict. Empty while the item still waits."""
    assessment, selection = outcome.assessment, outcome.selection
    if not assessment:
        return ""
    facts = ["flagged" if assessment.flagged else "not flagged"]
    if assessment.risk is not None:
        facts.append(f"risk {assessment.risk:.0%}")
    if selection and selection.sampled:
        facts.append(f"drawn at random with a chance of {selection.chance:.2g}")
    if selection and selection.duplicates:
        facts.append(f"picked to stand for {selection.duplicates + 1:,} similar traces")
    return f"It was {'; '.join(facts)}."


def print_estimates(rates: Estimates, state: QueueState) -> None:
    if rates.overall.judged:
        rows = table("Traces", "Wrong (95% interval)", "Scored", "With a verdict", "Sampled")
        groups = {"All": rates.overall, "Flagged": rates.flagged, "Unflagged": rates.unflagged}
        for name, rate in groups.items():
            counts = (f"{count:,}" for count in (rate.traces, rate.judged, rate.sampled))
            rows.add_row(name, str(rate), *counts)
        out.print(rows)
        out.print(rates.finding)
    for line in (*rates.notes, *map(str, rates.judges), str(state)):
        out.print(line)
