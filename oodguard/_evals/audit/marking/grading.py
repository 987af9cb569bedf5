"""Marking one reply: whether its answer is right, and how near it is to the gold text."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from rapidfuzz.distance import Levenshtein
from sacrebleu.metrics.bleu import BLEU

from oodguard._evals.audit.marking.plan import Question
from oodguard._evals.probes.perturbations.order import with_old_labels
from oodguard._evals.probes.stability.agreement import Same, same_list
from oodguard._evals.targets.calls import CALLS, answer_of
from oodguard._scoring.checks.registry import CHECKS
from oodguard._scoring.text.answers import same_answer
from oodguard._scoring.text.words import NO_WORD_BEFORE, UNSPACED
from oodguard._trace.payloads.draft import Reply
from oodguard._trace.payloads.split import is_cut_off
from oodguard._trace.records import Trace

# Edit distance takes quadratic time.
LONGEST_COMPARED = 20_000

_UNSPACED_SCRIPT = re.compile(f"[{UNSPACED}]")

PARTS = ("reasoning", "answer", "chain")

_REASONING_CHECKS = ("false_step", "contradiction")
_NUMBER = re.compile(rf"{NO_WORD_BEFORE}(?<!\.)-?[$€£¥]?\d+(?:,\d{{3}})*(?:\.\d+)?(?:/\d+)?%?")
_WORD_OR_EQUATION = re.compile(r"[^\W\d_]{3}|[=\u0e00-\u9fff]")
# Characters: a sentence or two, in which a wordy reply gives its result.
_TAIL = 200
_DIFFERS_FROM_GOLD = "its steps differ from the gold ones"


@dataclass(frozen=True, slots=True)
class Likeness:
    """Each from 0 to 1."""

    exact_match: float
    edit_distance: float
    """Levenshtein's, in characters, over the length of the longer text. 0 is best."""
    bleu: float


def likeness(text: str, reference: str) -> Likeness:
    """Compares a text with its reference. Runs of white space count as one space.

    >>> likeness("C C  Y N", "C C Y N")
    Likeness(exact_match=1.0, edit_distance=0.0, bleu=1.0)
    """
    text, reference = " ".join(text.split()), " ".join(reference.split())
    if text == reference:
        return Likeness(1.0, 0.0, 1.0)
    text, reference = text[:LONGEST_COMPARED], reference[:LONGEST_COMPARED]
    bleu = _bleu("char" if _UNSPACED_SCRIPT.search(reference) else "13a")
    return Likeness(
        exact_match=0.0,
        edit_distance=Levenshtein.normalized_distance(text, reference),
        bleu=min(bleu.sentence_score(text, [reference]).score / 100, 1.0),
    )


@cache
def _bleu(tokenizer: str) -> BLEU:
    return BLEU(tokenize=tokenizer, effective_order=True)


@dataclass(frozen=True, slots=True)
class Grade:
    question: Question
    reply: Reply
    right: bool
    by_meaning: bool
    """Whether it is free text, which no rule could compare."""
    by_label: bool
    """Whether the right answer was already redacted, so that any value of its kind matches."""
    parts: Mapping[str, Likeness]
    """Reasoning and chain are there only if the row has gold reasoning."""
    flaw: str | None
    """What is provably wrong with the reasoning behind a right answer."""

    @property
    def unit(self) -> int:
        return self.question.row.unit


def grade(question: Question, reply: Reply, same: Same, *, exact: bool = False) -> Grade:
    row, answer, reasoning = question.row, reply.answer or "", reply.reasoning or ""
    if called := row.expected.startswith(CALLS):
        answer = answer_of(reply)
    elif question.change:
        answer = with_old_labels(answer, question.change.variant)
    parts = {"answer": likeness(answer, row.expected)}
    decided: bool | None = bool(parts["answer"].exact_match)
    if not exact and called:
        decided = same(answer, row.expected)
    elif not exact:
        decided = _same_by_rule(answer, row.expected, cut_off=is_cut_off(reply.finish_reason))
    right = same(answer, row.expected) if decided is None else decided
    # Reasoning that the provider withholds is unknown, which is not the same as wrong.
    if row.gold_reasoning and reply.reasoning_kind != "hidden":
        parts["reasoning"] = likeness(reasoning, row.gold_reasoning)
        parts["chain"] = likeness(f"{reasoning} {answer}", f"{row.gold_reasoning} {row.expected}")
    flaw = _flaw(question, reply) if right and reasoning else None
    by_meaning = decided is None and bool(_WORD_OR_EQUATION.search(row.expected))
    return Grade(question, reply, right, by_meaning, "[redacted:" in row.expected, parts, flaw)


def _same_by_rule(answer: str, expected: str, *, cut_off: bool) -> bool | None:
    """None where no rule can tell. If a number is expected, a passage's last number counts.

    >>> _same_by_rule("She sells 9 eggs at $2, and so makes $18 a day.", "18", cut_off=False)
    True
    """
    if (same := same_answer(answer, expected)) is not None:
        return same
    if len(expected) > _TAIL or not _NUMBER.fullmatch(expected.strip()):
        return same_list(answer, expected)
    numbers = _NUMBER.findall(answer[-_TAIL:])
    if len(numbers) < 2 and len(answer) <= _TAIL:
        return None  # A lone number that was not accepted is qualified, as in "not 18".
    return bool(numbers and not cut_off and same_answer(numbers[-1], expected))


def _flaw(question: Question, reply: Reply) -> str | None:
    reasoning, gold = reply.reasoning or "", question.row.gold_reasoning
    trace = Trace(prompt=question.prompt, reasoning=reasoning, answer=reply.answer)
    for code, check in CHECKS.items():
        if code in _REASONING_CHECKS and (message := check(trace)):
            return message
    # Prose and equations have many right forms, so only steps in bare symbols must match the gold.
    if gold and not _WORD_OR_EQUATION.search(f"{gold} {reasoning}"):
        return None if "".join(gold.split()) == "".join(reasoning.split()) else _DIFFERS_FROM_GOLD
    return None
