"""Reads the judged traces once, and keeps a bounded sample of those that make a case."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from sqlalchemy import Connection

from oodguard._ingest.privacy.redaction import Redactor
from oodguard._ingest.tombstones import living_traces
from oodguard._review.rules.precedence import CurrentVerdict, current_verdict
from oodguard._review.store import verdicts
from oodguard._trace.records import Advance, Period, Trace
from oodguard._trace.textless import has_text
from oodguard._tuning.datasets import store
from oodguard._tuning.datasets.cases.cases import Case, Omission
from oodguard._tuning.datasets.cases.selection import Pool, distinct_cases, rank_of
from oodguard._tuning.datasets.store import Candidate

Make = Callable[[int, Trace, CurrentVerdict], Case | Omission]
Admit = Callable[[Candidate], CurrentVerdict | Omission]
"""A quick first look: the verdict to go by, or why the trace is of no use."""


@dataclass(frozen=True, slots=True, kw_only=True)
class DatasetRequest:
    app: str
    size: int
    period: Period = field(default_factory=Period)
    seed: int = 0
    advance: Advance | None = None


@dataclass(frozen=True, slots=True)
class Gathered:
    cases: list[Case]
    """Redacted by today's settings, one for each question, in seeded order."""
    judged: int
    left_out: Counter[Omission]


def gather(
    connection: Connection, request: DatasetRequest, redact: Redactor, admit: Admit, make: Make
) -> Gathered:
    """Up to `request.size` each of right, wrong and out of scope, so none crowds out another."""
    left_out: Counter[Omission] = Counter()
    pools: defaultdict[bool | None, Pool] = defaultdict(lambda: Pool(request.size, left_out))

    def offer(candidate: Candidate) -> Omission | None:
        key, trace = candidate.judged.key, candidate.judged.trace
        verdict = admit(candidate) if has_text(trace) else Omission.NO_TEXT
        if isinstance(verdict, Omission):
            return verdict
        pool = pools[None if verdict.in_scope is False else bool(verdict.correct)]
        # Redaction and the checks are costly, so only what could be kept gets them.
        if not pool.wants(rank := rank_of(trace, request.seed)):
            return Omission.OVER_SIZE
        answer, reasoning = redact.text(verdict.answer), redact.text(verdict.reasoning)
        case = make(key, redact.trace(trace), replace(verdict, answer=answer, reasoning=reasoning))
        if isinstance(case, Omission):
            return case
        pool.add(rank, case)
        return None

    judged = 0
    for candidate in store.candidates(connection, request.app, request.period):
        judged += 1
        if omission := offer(candidate):
            left_out[omission] += 1
        if request.advance:
            request.advance(1)
    cases = distinct_cases(pools.values(), request.seed, left_out)
    living = set(map(id, living_traces(connection, [case.trace for case in cases])))
    left_out[Omission.FORGOTTEN] += len(cases) - len(living)
    return Gathered([case for case in cases if id(case.trace) in living], judged, left_out)


def reviewers_verdict(connection: Connection, candidate: Candidate) -> CurrentVerdict | None:
    """By reviewers alone: a correction sent as feedback may be any end user's words."""
    if not candidate.reviewed:
        return None
    said = verdicts.on_trace(connection, candidate.judged.key)
    return current_verdict([verdict for verdict in said if verdict.source == "review"])
