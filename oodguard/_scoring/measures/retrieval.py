"""Whether a call's passages are there, about its question and distinct, and support its answer.

Each is set against the baseline's own habits: an app may often find nothing, or paraphrase freely.
"""

import math
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any, Self

import numpy as np

from oodguard._scoring.measures import grounding
from oodguard._scoring.measures.base import (
    Excess,
    Measure,
    Scoring,
    Signal,
    Watch,
    completed,
    replied,
)
from oodguard._scoring.measures.table import Columns, Table
from oodguard._scoring.prompts.passages import LEAST_CALLS
from oodguard._scoring.prompts.query import Query
from oodguard._scoring.prompts.slots import SEARCHED
from oodguard._scoring.text.stems import stems
from oodguard._scoring.text.words import counted, sentences, words

RELEVANCE = "passage_relevance"
"""The one column that takes the embedding model, and so is not measured again without it."""

# In standard deviations below the usual relevance. About one usual call in forty is further off.
_IRRELEVANT = 2.25
# The least such deviation, as a cosine. Some models put all their cosines within a tenth.
_LEAST_SPREAD = 0.02
# Chunks that overlap repeat up to about a quarter. One passage given twice repeats a half.
_DUPLICATED = 0.35
# Words in a run. Prose hardly repeats a longer one by chance.
_RUN = 8
# A faithful answer that paraphrases seldom passes this, and one to another question nearly always.
_UNGROUNDED = 0.65
# Words of substance. An apology or a "You're welcome" has fewer, and needs no passages.
_SUBSTANTIAL = 1 + math.log1p(12)
# A single call is flagged only this far off. Where the answer rests on its passages it is mostly
# the embedding that has missed their point, as with version numbers, so they must be further off.
_PLAINLY_IRRELEVANT, _BENEFIT_OF_USE = 3.0, 2.0
# A few duplicates mostly get a sound answer, and must not outrank an answer that lacks support.
_FAR_TAIL = 0.005
# Medians settle long before, and the rest of the fit part is then measured only once.
_MOST_FITTED = 500


@dataclass(frozen=True, slots=True)
class Retrieval:
    """The baseline's habits."""

    found: float
    """The share of calls that have passages."""
    relevance: float
    spread: float
    unsupported: float

    @classmethod
    def fit(cls, queries: Sequence[Query]) -> Self | None:
        having = [query for query in queries if query.parts.passages]
        if len({query.unit for query in having}) < LEAST_CALLS:
            return None
        cosines = [query.relevance for query in having if query.relevance is not None] or [0.0]
        low, middle, high = np.quantile(cosines, [0.16, 0.5, 0.84]).tolist()
        claims = filter(None, map(_claims, having[:: len(having) // _MOST_FITTED + 1]))
        return cls(
            found=len(having) / len(queries),
            relevance=middle,
            spread=max((high - low) / 2, _LEAST_SPREAD),
            unsupported=median([*map(grounding.unsupported_share, claims)] or [0.0]),
        )

    def row(self, query: Query) -> dict[str, float]:
        trace, passages = query.trace, query.parts.passages
        if not passages:
            # A prompt that is checked before its call has not been searched for yet.
            if not (replied(trace) and completed(trace)):
                return {}
            return {"passages_missing": 1 + math.log1p(_substance(query))}
        text = "\n".join(sorted(passages))[:SEARCHED]
        row = {
            "passages_missing": 0,
            "passages_duplicated": _repeated_share(text),
            "passages_doubled": _is_doubled(text),
            "passages_key": zlib.crc32(text.encode(errors="replace")),
        }
        claims = _claims(query)
        if query.relevance is not None:
            row[RELEVANCE] = query.relevance
            row["passages_irrelevant"] = far = (self.relevance - query.relevance) / self.spread
            used = claims and grounding.unsupported_share(claims) <= _UNGROUNDED
            row["passages_useless"] = far - _BENEFIT_OF_USE if used else far
        if claims is not None:
            row["answer_unsupported"] = share = grounding.unsupported_share(claims)
            # No answer can rest on bad passages, and the fault is then the retriever's.
            bad = row.get("passages_irrelevant", 0) > _IRRELEVANT or row["passages_doubled"]
            row["answer_ungrounded"] = 0 if bad else share
        return row


def _claims(query: Query) -> list[grounding.Claim] | None:
    if not (query.trace.answer and completed(query.trace)):
        return None
    return grounding.support(query.trace, query.parts.core, query.parts.passages or ())


def _substance(query: Query) -> int:
    return len(stems(" ".join(grounding.claimed(query.trace))))


def _repeated_share(text: str) -> float:
    """By runs of words, which need no telling where one passage ends.

    >>> _repeated_share("a b c d e f g h i j " * 2)
    0.5
    """
    said = words(text)
    # Going round at the end makes it a half for any text that is given twice, however short.
    around = said + said[: _RUN - 1]
    runs = set(zip(*(around[start:] for start in range(_RUN)), strict=False))
    return 1 - len(runs) / len(said) if runs else 0.0


def _is_doubled(text: str) -> bool:
    """Whether all of it is there twice. Two versions of a document, which are common, are not."""
    return min(Counter(filter(None, map(str.strip, sentences(text)))).values(), default=0) > 1


def _measure(usual: Retrieval | None, queries: Sequence[Query]) -> Columns:
    return Table.of([*map(usual.row, queries)]).whole if usual else {}


def _no_passages(usual: Retrieval, query: Query) -> str:
    answered = ", yet it answers" if float(query.columns["passages_missing"]) > _SUBSTANTIAL else ""
    return f"no passages were retrieved{answered}; {usual.found:.0%} of usual calls have some"


def _irrelevant(usual: Retrieval, query: Query) -> str:
    return (
        f"its passages are at best {max(query.relevance or 0, 0):.0%} similar to the question; "
        f"usual is about {usual.relevance:.0%}"
    )


def _duplicated(_: Retrieval, query: Query) -> str:
    return f"{query.columns['passages_duplicated']:.0%} of its passages' text is there already"


def _unsupported(usual: Retrieval, query: Query) -> str:
    claims = sorted(_claims(query) or (), key=lambda claim: -claim.unsupported)
    loose = [each for each in claims if 2 * each.unsupported > each.words] or claims[:1]
    named = "; ".join(repr(c.text if len(c.text) <= 160 else c.text[:159] + "…") for c in loose[:3])
    return (
        f"the passages do not support {counted(len(loose), 'sentence')} of the answer "
        f"({query.columns['answer_unsupported']:.0%} of it, usually about "
        f"{usual.unsupported:.0%}): {named}"
    )


def _rare_fault(column: str, least: float, tails: Sequence[float] = (1.0,)) -> Excess:
    """Few usual calls pass these marks, so one that does may count as much as a new topic's."""
    return Excess(column=column, least=least, tails=tails, most_gain=20, confidence=0.8)


RETRIEVAL: Measure[Any] = Measure(
    applies=lambda query: query.parts.passages is not None,
    fit=Retrieval.fit,
    measure=_measure,
    columns=(
        RELEVANCE,
        "passages_missing",
        "passages_irrelevant",
        "passages_useless",
        "passages_duplicated",
        "passages_doubled",
        "passages_key",
        "answer_unsupported",
        "answer_ungrounded",
    ),
    for_risk=(RELEVANCE, "passages_missing", "answer_unsupported"),
    scorings={
        "no_passages": Scoring(
            axis="retrieval", column="passages_missing", signal=Signal(0.2), explain=_no_passages
        ),
        "irrelevant_passages": Scoring(
            axis="retrieval",
            column="passages_useless",
            least=_PLAINLY_IRRELEVANT,
            signal=Signal(0.15, weight=0.3),
            explain=_irrelevant,
        ),
        "duplicate_passages": Scoring(
            axis="retrieval",
            column="passages_duplicated",
            signal=Signal(0.05, weight=_FAR_TAIL),
            explain=_duplicated,
        ),
        "unsupported_answer": Scoring(
            axis="retrieval", column="answer_unsupported", signal=Signal(0.05), explain=_unsupported
        ),
    },
    watches={
        "no_passages": Watch(
            Excess(column="passages_missing", floor=0.02),
            kind="retrieval_failure",
            phrase="with no passages",
        ),
        # Where a search often finds nothing, this is rare still, and so is seen far sooner.
        "answered_without_passages": Watch(
            _rare_fault("passages_missing", _SUBSTANTIAL),
            kind="retrieval_failure",
            phrase="answered with no passages",
            cohort="all",
        ),
        "irrelevant_passages": Watch(
            _rare_fault("passages_irrelevant", _IRRELEVANT, (0.05, 0.01)),
            kind="retrieval_failure",
            phrase="with passages far from the question",
        ),
        "duplicate_passages": Watch(
            _rare_fault("passages_duplicated", _DUPLICATED, (0.05,)),
            kind="retrieval_failure",
            phrase="with duplicate passages",
            cohort="all",
            outright=True,
            also=[_rare_fault("passages_doubled", 0.5)],
        ),
        "ungrounded": Watch(
            _rare_fault("answer_ungrounded", _UNGROUNDED, (0.05, 0.01)),
            kind="ungrounded_answers",
            phrase="with an answer that its passages do not support",
            cohort="all",
        ),
    },
    share=0.02,
)
