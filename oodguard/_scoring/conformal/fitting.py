"""Fits a baseline to usual traffic, and gives it its screen."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from oodguard._core.scored import Scored
from oodguard._core.vectors import Embedder, Vectors
from oodguard._scoring.axes.registry import fit_axes
from oodguard._scoring.axes.task import TaskAxis
from oodguard._scoring.conformal.baseline import FittedBaseline, embed_cores, recalled
from oodguard._scoring.conformal.calibration import LEAST_BLOCKS, units_needed
from oodguard._scoring.conformal.ranking import combine
from oodguard._scoring.conformal.scorer import FLAGGING, ScaledAxis, Scorer
from oodguard._scoring.conformal.screen import Screen
from oodguard._scoring.conformal.shift import ShiftMeter
from oodguard._scoring.conformal.topics import find_topics
from oodguard._scoring.conformal.units import (
    Labels,
    Split,
    Weights,
    call_labels,
    duplicate_labels,
    numbered,
    split,
    unit_labels,
)
from oodguard._scoring.embedding.vocabulary import Vocabulary
from oodguard._scoring.measures.registry import Measures
from oodguard._scoring.prompts.middles import Middles
from oodguard._scoring.prompts.nearest import Index
from oodguard._scoring.prompts.query import Query, in_batches, prepare
from oodguard._scoring.prompts.reader import Reader
from oodguard._scoring.prompts.relevance import usual_relevances
from oodguard._scoring.suspicion.norms import Norms
from oodguard._scoring.text.words import counted
from oodguard._trace.errors import InputError
from oodguard._trace.history import is_step
from oodguard._trace.records import Advance, AxisName, Trace, past_limit

# Even ten can promise only to flag at most a third of usual traffic.
LEAST_PROMPTS = 10
# With its own unit left out, a row of the fit part still has two others to be compared with.
_LEAST_FIT_UNITS = 3
# An outage of under half the log then misses the median stretch.
_STRETCHES, _LEAST_STRETCH = 10, 20
# The threshold is set on enough units to expect this many at the flag rate. It is then about the
# fifth oddest, which leaves a turn for each axis.
_ODD_UNITS = 8.1
# Each part then has more than the ten replies that a usual length is learned from.
LEAST_STOCK_CALLS = 30
# So few prompts, each asked so often, are a stock that tomorrow's calls will draw on too.
# More of them could be a varied log whose rows were repeated.
_LARGEST_STOCK, _STOCK_REPEATS = 40, 10

_STEP = 2_048
_NOTE = "The screen is on: only odd-looking prompts are embedded, and other vectors are estimated."


def fit_baseline(
    traces: Sequence[Trace],
    embedder: Embedder,
    *,
    flag_rate: float = 0.01,
    seed: int = 0,
    advance: Advance | None = None,
) -> FittedBaseline:
    """The same traces and seed give the same baseline. `advance` is told of every trace."""
    if not 0 < flag_rate < 0.5:
        raise InputError(f"flag_rate must be above 0 and below 0.5, not {flag_rate}.")
    rng = np.random.default_rng(seed)
    members, notes = _choose_members(traces)
    if not can_fit(members):
        raise InputError(" ".join([_too_few(members), *notes]))
    prompts = duplicate_labels(members)
    if stock := _is_stock(members):
        # Held-out prompts would all look new, so it is calls that are held out.
        duplicates = np.arange(len(members))
        sessions = numbered(member.session or row for row, member in enumerate(members))
        notes.append(_stock_note(prompts.max() + 1))
    else:
        duplicates, sessions = call_labels(members), unit_labels(members)
    units, parts = _split_members(sessions, duplicates, rng, notes)
    fit, held = parts.fit, parts.calibration

    distinct = np.sort(fit[np.unique(prompts[fit], return_index=True)[1]])
    reader = Reader.learn([members[row] for row in distinct], units[distinct].tolist())
    pieces = [*map(reader.parts, members)]
    cores = [pieces[row].embedded for row in (*fit, *held)]
    vectors = embed_cores(cores, embedder, advance)
    index = Index.build(vectors[: len(fit)], units[fit])
    held_vectors = vectors[len(fit) :]
    embed = partial(embed_cores, embedder=embedder, advance=None)
    read = [pieces[row] for row in (*fit, *held)]
    middles, relevances = Middles.fit(read, vectors, index, embed), usual_relevances(read, embed)

    place_of_prompt = np.full(duplicates.max() + 1, -1)
    place_of_prompt[duplicates[fit]] = np.arange(len(fit))
    stand_ins = place_of_prompt[duplicates]
    copies = np.setdiff1d(np.flatnonzero(stand_ins >= 0), fit)

    sharing_words = partial(_sharing_words, {})

    def queries(rows: Labels, their_vectors: Vectors, own: Labels | None) -> list[Query]:
        chosen, cut = [members[row] for row in rows], [pieces[row] for row in rows]
        known = recalled(cut, middles, relevances)
        return [*map(sharing_words, prepare(chosen, cut, their_vectors, index, own, *known))]

    fit_queries = queries(fit, index.vectors, index.units)
    held_queries = queries(held, held_vectors, None)
    copy_queries = queries(copies, vectors[stand_ins[copies]], index.units[stand_ins[copies]])
    index.shrink()
    measures = Measures.fit(fit_queries)
    measures.fill([*held_queries, *copy_queries])
    fitted = [ScaledAxis.fit(axis, fit_queries) for axis in fit_axes(fit_queries, measures)]
    axes = [scaled for scaled, _ in fitted]
    norms = Norms.fit(fit_queries)
    del fit_queries

    held_out = [*_strengths(axes, held_queries)]
    left_out = [
        {scaled.axis.name: found[row] for scaled, found in fitted} for row in range(len(fit))
    ]
    lent = _lent(parts, units, duplicates, flag_rate, rng)
    usual = np.concatenate([held, fit[lent]])
    weights = Weights.of(units[usual], duplicates[usual])
    strengths = held_out + [left_out[row] for row in lent]
    scorer = Scorer.calibrate(axes, strengths, weights.rows.tolist(), len(held), rng)
    threshold = scorer.overall.threshold(weights.units, flag_rate)
    if threshold.flag_rate > flag_rate:
        notes.append(_small_note(threshold.flag_rate, flag_rate, len(set(units)), weights.units))

    unusualness = np.full(len(members), -np.inf)
    unusualness[np.concatenate([fit, held, copies])] = [
        combine(row, FLAGGING) for row in (*left_out, *held_out, *_strengths(axes, copy_queries))
    ]

    topics, centers = find_topics(index.vectors, cores[: len(fit)], rng)
    if advance:
        advance(len(traces) - len(vectors))
    return FittedBaseline(
        fingerprint=embedder.fingerprint,
        embedder_name=embedder.name,
        notes=tuple(notes),
        members=tuple(members),
        stock_prompts=stock,
        failure_rate=_failure_rate(traces),
        unusualness=unusualness,
        stand_ins=stand_ins,
        fit_rows=fit,
        index=index,
        calibration_rows=held,
        calibration_vectors=held_vectors,
        calibration_groups=units[held],
        answers_recorded=_answers_recorded(members),
        reader=reader,
        middles=middles,
        relevances=relevances,
        measures=measures,
        norms=norms,
        scorer=scorer,
        threshold=threshold,
        shift=ShiftMeter.fit(index.vectors, rng),
        topics=topics,
        topic_centers=centers,
    )


def can_fit(traces: Sequence[Trace]) -> bool:
    """Whether enough of the traces are usable."""
    usable = [trace for trace in traces if not _fault(trace)]
    return len(usable) >= LEAST_STOCK_CALLS or len(set(duplicate_labels(usable))) >= LEAST_PROMPTS


def _is_stock(members: Sequence[Trace]) -> bool:
    """A run asks its prompt once, however many steps it takes."""
    prompts = duplicate_labels(members)
    asked = np.bincount(prompts, [not is_step(member.history) for member in members])
    repeated = len(asked) <= _LARGEST_STOCK and np.median(asked) >= _STOCK_REPEATS
    return len(asked) < LEAST_PROMPTS or bool(repeated)


def _too_few(members: Sequence[Trace]) -> str:
    return (
        f"A baseline needs at least {LEAST_PROMPTS} different prompts or {LEAST_STOCK_CALLS} "
        f"calls, and these traces have {len(set(duplicate_labels(members)))} and {len(members)}. "
        "Give it more of your usual traffic: 1,000 traces is a good start."
    )


def _stock_note(prompts: int) -> str:
    return (
        f"These traces have only {counted(prompts, 'different prompt')}, so each call counts as "
        "one observation, and any other prompt is likely to be flagged."
    )


def _sharing_words(known: dict[str, str], query: Query) -> Query:
    """A fit holds all of its queries at once, so each word is held only once."""
    for words in (query.tokens, query.terms):
        words[:] = map(known.setdefault, words, words)
    return query


def _lent(
    parts: Split, units: Labels, duplicates: Labels, flag_rate: float, rng: np.random.Generator
) -> Labels:
    """Places in the fit part of whole units that make up for a small calibration part."""
    held = parts.calibration
    worth = Weights.of(units[held], duplicates[held]).units
    lacking = math.ceil(len(set(units[held])) * (_ODD_UNITS / flag_rate / worth - 1))
    chosen = rng.permutation(np.unique(units[parts.fit]))[: max(lacking, 0)]
    return np.flatnonzero(np.isin(units[parts.fit], chosen))


def _strengths(
    axes: Sequence[ScaledAxis], queries: Sequence[Query]
) -> Iterator[dict[AxisName, float | None]]:
    for batch in in_batches(queries):
        for row in zip(*(scaled.weigh(batch) for scaled in axes), strict=True):
            yield {scaled.axis.name: each.strength for scaled, each in zip(axes, row, strict=True)}


def _failure_rate(traces: Sequence[Trace]) -> float:
    """The median over stretches of the log, so that one outage in it does not become usual."""
    failed = np.array([trace.status == "failed" for trace in traces])
    stretches = _STRETCHES if len(failed) >= _STRETCHES * _LEAST_STRETCH else 1
    shares = [part.mean() for part in np.array_split(failed, stretches)]
    # A warm-up may be mostly outage.
    return float(np.median([share for share in shares if share <= 0.5] or shares))


def _answers_recorded(members: list[Trace]) -> bool:
    answered = [member.answer is not None or bool(member.tool_calls) for member in members]
    return sum(answered) >= 0.8 * len(answered)


def _small_note(promised: float, asked: float, units: int, worth: float) -> str:
    unequal = f", whose unequal lengths make them worth {worth:,.0f}" if worth < 0.9 * units else ""
    needed = units_needed(asked)
    if worth >= needed:  # It is a stray that costs the promise.
        needed = units_needed(asked, odder=LEAST_BLOCKS)
    return (
        f"This baseline is small: it can promise to flag at most {promised:.1%} of usual traffic, "
        f"not {asked * 100:g}%. That takes about {needed:,} distinct prompts or "
        f"sessions; it has {units:,}{unequal}."
    )


def _choose_members(traces: Sequence[Trace]) -> tuple[list[Trace], list[str]]:
    """The usable traces, each with an id, and notes on the rest."""
    faults = [_fault(trace) for trace in traces]
    rows = [row for row, fault in enumerate(faults) if not fault]
    notes = []
    if left_out := Counter(filter(None, faults)):
        listed = ", ".join(f"{count:,} {fault}" for fault, count in left_out.most_common())
        notes.append(f"Left out {left_out.total():,} of {len(traces):,} traces: {listed}.")
    return [traces[r] if traces[r].id else replace(traces[r], id=f"b{r + 1}") for r in rows], notes


def _fault(trace: Trace) -> str | None:
    if trace.status != "ok":
        return trace.status
    if past_limit(trace):
        return "with too many messages, tools or passages"
    return None if trace.prompt.strip() else "with an empty prompt"


def _split_members(
    units: Labels, duplicates: Labels, rng: np.random.Generator, notes: list[str]
) -> tuple[Labels, Split]:
    """Each member's unit, and the two parts."""
    parts = split(units, duplicates, rng)
    if len(set(units)) >= LEAST_PROMPTS and len(set(units[parts.fit])) >= _LEAST_FIT_UNITS:
        return units, parts
    notes.append(
        f"There are too few sessions ({len(set(units))}) to hold some out, so they were ignored. "
        "New sessions may be flagged more often than promised."
    )
    return duplicates, split(duplicates, duplicates, rng)


def with_screen(baseline: FittedBaseline, vocabulary: Vocabulary) -> FittedBaseline:
    """The threshold and the axes stay as they are, and nothing is embedded."""
    rows = (*baseline.fit_rows, *baseline.calibration_rows)
    cores = [baseline.embedded(baseline.members[row]) for row in rows]
    (task,) = (axis for each in baseline.scorer.axes if isinstance(axis := each.axis, TaskAxis))
    screen = Screen.fit(cores, baseline.index, task.means, baseline.calibration_vectors, vocabulary)
    # The baseline's own rows take the path that traffic does: a flag brings the true vector.
    draft = replace(baseline, screen=screen)
    doubted = _flagged(draft.calibration)
    screen.calibration_vectors[doubted] = baseline.calibration_vectors[doubted]
    places = np.arange(len(baseline.fit_rows))
    steps = np.array_split(places, len(places) // _STEP + 1)
    doubted = _flagged(scored for step in steps for scored in draft.left_out(step))
    screen.fit_vectors[doubted] = baseline.index.vectors[doubted]
    baseline.index.shrink()
    return replace(baseline, screen=screen, notes=(*baseline.notes, _NOTE))


def _flagged(results: Iterable[Scored]) -> list[int]:
    return [row for row, scored in enumerate(results) if scored.assessment.flagged]
