"""A fitted baseline, and scoring against it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from oodguard._core.batches import Pool
from oodguard._core.scored import Row, Scored, numbers_in
from oodguard._core.vectors import Embedder, Vectors
from oodguard._scoring.checks.registry import failed_checks
from oodguard._scoring.conformal.calibration import Threshold
from oodguard._scoring.conformal.scorer import Judgement, Scorer
from oodguard._scoring.conformal.screen import Screen
from oodguard._scoring.conformal.shift import ShiftMeter
from oodguard._scoring.conformal.topics import Topic
from oodguard._scoring.conformal.units import Labels, call_key
from oodguard._scoring.embedding.vocabulary import vocabulary_of
from oodguard._scoring.measures.registry import STAMP, Measures, declared_columns
from oodguard._scoring.measures.retrieval import RELEVANCE
from oodguard._scoring.measures.stored import UsualRows, table_of
from oodguard._scoring.prompts.middles import Middle, Middles, is_long
from oodguard._scoring.prompts.nearest import Index, on_grid, unit_length
from oodguard._scoring.prompts.query import Query, in_batches, prepare
from oodguard._scoring.prompts.reader import Reader
from oodguard._scoring.prompts.relevance import relevance_key, relevances
from oodguard._scoring.prompts.templates import Parts
from oodguard._scoring.suspicion.norms import Norms
from oodguard._scoring.suspicion.weighing import with_suspicion
from oodguard._scoring.text.words import both_ends
from oodguard._trace.errors import InputError
from oodguard._trace.records import Advance, Assessment, Neighbor, Reason, Shift, Trace
from oodguard._trace.textless import has_text

# These two bound the memory, and leave the embedder enough texts to sort by length.
_BATCH = 2_048
_EMBEDDED_AT_ONCE = 8_192
_NEIGHBORS_SHOWN = 3
_EXCERPT = 400
# More of the fit part would lengthen a fit, and hardly tighten the monitors' bounds.
_MOST_USUAL_FIT_ROWS = 3_000


@dataclass(frozen=True, kw_only=True, eq=False)
class FittedBaseline:
    fingerprint: str
    embedder_name: str
    notes: tuple[str, ...]
    """For the user: rows that were left out, and what a small baseline cannot promise."""
    members: Sequence[Trace]
    """Every row that was kept, each with an id."""
    stock_prompts: bool
    """Whether a few prompts are asked over and over. A repeat is then an observation of its own,
    with its own row in either part."""
    unusualness: NDArray[np.float64]
    """Each member's axes combined into one statistic, with its own unit left out."""
    stand_ins: Labels
    """For each member, the row of the index with its prompt; -1 if the prompt is held out."""
    fit_rows: Labels
    """The member behind each row of the index."""
    index: Index
    calibration_rows: Labels
    calibration_vectors: Vectors
    calibration_groups: Labels
    """The unit of each calibration row."""
    answers_recorded: bool
    """Whether calls usually come with an answer, so that an absent one is a fault."""
    reader: Reader
    middles: Middles | None
    """None where few prompts are long."""
    relevances: dict[str, float]
    """Of the members' passages, by `relevance_key`, so that they are scored again with no model."""
    measures: Measures
    norms: Norms
    """What suspicion sets a call against."""
    scorer: Scorer
    threshold: Threshold
    shift: ShiftMeter
    topics: tuple[Topic, ...]
    topic_centers: Vectors
    failure_rate: float = 0.0
    """The usual share of failed calls. They are not among the members, so a refit cannot tell."""
    screen: Screen | None = None

    @property
    def flag_rate(self) -> float:
        """The largest share of usual traffic that it promises to flag."""
        return self.threshold.flag_rate

    @property
    def fit_vectors(self) -> Vectors:
        """One for each distinct prompt of the fit part, made as those of traffic are."""
        return self.screen.fit_vectors if self.screen else self.index.vectors

    @property
    def in_full(self) -> "FittedBaseline":
        """The same baseline without its screen."""
        return self._unscreened if self.screen else self

    @cached_property
    def _unscreened(self) -> "FittedBaseline":
        unscreened = replace(self, screen=None)
        vars(unscreened)["excerpts"] = self.excerpts
        return unscreened

    @cached_property
    def calibration(self) -> Sequence[Scored]:
        """`held_out`, kept for the steps of a fit. It is larger than all else in a baseline."""
        return self.held_out()

    @cached_property
    def excerpts(self) -> Sequence[tuple[str, str]]:
        """The id and the excerpt of each row of the index. The archive keeps them, so that scoring
        reads no member."""
        members = (self.members[row] for row in self.fit_rows)
        return [(member.id or "", self.excerpt(member)) for member in members]

    @cached_property
    def usual(self) -> UsualRows:
        """What the monitors take their bounds from. The archive keeps it, once worked out."""
        held = self._held_out_without_repeats()
        fit = np.random.default_rng(0).permutation(len(self.fit_rows))[:_MOST_USUAL_FIT_ROWS]
        scored = [self.calibration[row] for row in held] + self.left_out(fit)
        columns = table_of(scored)
        for axis in ("length", "format"):  # Partly fitted to these very rows, which flatters them.
            columns.whole[f"axis.{axis}"][len(held) :] = np.nan
        return UsualRows(
            members=np.append(self.calibration_rows[held], self.fit_rows[fit]),
            units=np.append(self.calibration_groups[held], self.index.units[fit]),
            topics=np.array([each.topic for each in scored]),
            columns=columns,
        )

    def held_out(self) -> list[Scored]:
        """Held-out usual traffic, scored as live traffic is."""
        traces = self._members_at(self.calibration_rows)
        return self.rescore(traces, (self.screen or self).calibration_vectors)

    def core(self, prompt: str) -> str:
        """The prompt with its template and its passages set aside."""
        return self.reader.core(prompt)

    def passages(self, trace: Trace) -> Sequence[str]:
        """Those that it was given, or else those in its prompt or system message."""
        return self.reader.parts(trace).passages or ()

    def embedded(self, trace: Trace) -> str:
        """The text behind its vector."""
        return self.reader.parts(trace).embedded

    def needs_model(self, trace: Trace) -> bool:
        """Whether scoring it takes more than its vector, so that `rescore` would miss a part."""
        parts = self.reader.parts(trace)
        return bool((self.relevances and parts.passages) or (self.middles and is_long(parts.core)))

    def excerpt(self, member: Trace) -> str:
        """A member as it is quoted among neighbours."""
        core = self.core(member.prompt).strip()
        return core if len(core) <= _EXCERPT else core[: _EXCERPT - 1] + "…"

    def check_embedder(self, embedder: Embedder) -> None:
        if embedder.fingerprint != self.fingerprint:
            raise InputError(
                f"The baseline was fitted with the embedding model {self.embedder_name!r}, and "
                f"{embedder.name!r} gives other vectors. Use that model, or fit a new baseline."
            )

    def assess(
        self, traces: Sequence[Trace], embedder: Embedder, advance: Advance | None = None
    ) -> list[Scored]:
        """One result for each trace, in order. None depends on the other traces."""
        self.check_embedder(embedder)
        results: list[Scored] = []
        for start in range(0, len(traces), _BATCH):
            batch = traces[start : start + _BATCH]
            parts = [*map(self.reader.parts, batch)]
            if self.screen:
                results += self._screened(self.screen, batch, parts, embedder, advance)
            else:
                vectors = embed_cores([part.embedded for part in parts], embedder, advance)
                results += self._score(self._read(batch, parts, vectors, embedder))
        return results

    def rescore(self, traces: Sequence[Trace], vectors: Vectors) -> list[Scored]:
        """As `assess`, from vectors that this baseline's embedder and templates gave before."""
        return [*self._score(self._queries(traces, on_grid(vectors)))]

    def measured(self, scored: Sequence[Scored]) -> list[Scored]:
        """The same calls, with this baseline's columns. Nothing is embedded, and no score changes.

        Only one that another release or fit has measured is measured again, and its suspicion with
        it. If its text or its vector will not do, it keeps its numbers and loses its style vectors.
        """
        results, again = [*scored], []
        for row, each in enumerate(scored):
            if each.features.get(STAMP) != self.measures.stamp:
                results[row] = replace(each, features=numbers_in(each.features))
                if has_text(each.trace) and each.vector.shape == self.topic_centers.shape[1:]:
                    again.append(row)
        if again:
            traces, declared = [scored[row].trace for row in again], declared_columns()
            vectors = on_grid(np.nan_to_num([scored[row].vector for row in again]))
            stored = [scored[row].features.get(RELEVANCE) for row in again]
            queries = (
                replace(query, relevance=cosine) if isinstance(cosine, float) else query
                for query, cosine in zip(self._queries(traces, vectors), stored, strict=True)
            )
            for batch in in_batches(queries):
                self.measures.fill(batch)
                for query in batch:
                    old = scored[row := again[query.row]]
                    others = {name: x for name, x in old.features.items() if name not in declared}
                    features = others | query.columns
                    assessment = self._suspected(old.assessment, query, features)
                    results[row] = replace(old, assessment=assessment, features=features)
        return results

    def explain(self, trace: Trace, vector: Vectors) -> list[Reason]:
        """The ways in which a trace is most unusual: at least one, even if it is not flagged."""
        (query,) = self._queries([trace], on_grid(vector[None]))
        self.measures.fill([query])
        (judgement,) = self.scorer.judge([query])
        return self.scorer.reasons(query, judgement, at_least_one=True)

    def left_out(self, places: Labels) -> list[Scored]:
        """Those rows of the index, each scored as if its own unit were not in the baseline."""
        traces = self._members_at(self.fit_rows[places])
        queries = self._queries(traces, self.fit_vectors[places], self.index.units[places])
        return [*self._score(queries)]

    def oddest(self, count: int) -> Sequence[Scored]:
        """The members least like the rest, oddest first, one for each prompt."""
        found: dict[str, Scored] = {}
        for row in np.argsort(-self.unusualness, kind="stable").tolist():
            if len(found) >= count:
                break
            if (trace := self.members[row]).prompt not in found:
                queries = self._queries([trace], *self._place_of(row))
                (found[trace.prompt],) = self._score(queries, explain=True)
        return list(found.values())

    def _screened(
        self,
        screen: Screen,
        traces: Sequence[Trace],
        parts: Sequence[Parts],
        embedder: Embedder,
        advance: Advance | None,
    ) -> list[Scored]:
        """Only a true vector can raise a flag, so the screen adds none and the promise holds."""
        vectors, odd = screen.sift([part.embedded for part in parts], vocabulary_of(embedder))
        vectors[odd] = embed_cores([parts[row].embedded for row in odd], embedder, advance)
        results = [*self._score(self._read(traces, parts, vectors, embedder))]
        doubted = sorted({row for row, s in enumerate(results) if s.assessment.flagged} - set(odd))
        again = self.in_full.assess([traces[row] for row in doubted], embedder)
        for row, scored in zip(doubted, again, strict=True):
            results[row] = scored
        if advance:
            advance(len(traces) - len(odd))
        return results

    def _held_out_without_repeats(self) -> list[int]:
        """The calibration rows that would count in live traffic: a prompt's first call or run."""
        asked_in: dict[bytes, object] = {}
        return [
            row
            for row, trace in enumerate(each.trace for each in self.calibration)
            if self.stock_prompts
            or asked_in.setdefault(call_key(trace), trace.session or row) == (trace.session or row)
        ]

    def _members_at(self, rows: Labels) -> list[Trace]:
        """A stored baseline parses each anew, so they are made to share their texts again."""
        pool = Pool()
        return [pool.add(self.members[row]) for row in rows]

    def _place_of(self, member: int) -> tuple[Vectors, Labels | None]:
        """A member's vector, and the unit to leave out if its prompt is in the fit part."""
        if (row := self.stand_ins[member]) >= 0:
            return self.index.vectors[[row]], self.index.units[[row]]
        return self.calibration_vectors[self.calibration_rows == member], None

    def _queries(
        self, traces: Sequence[Trace], vectors: Vectors, units: Labels | None = None
    ) -> Iterator[Query]:
        parts = [*map(self.reader.parts, traces)]
        known = recalled(parts, self.middles, self.relevances)
        return prepare(traces, parts, vectors, self.index, units, *known)

    def _read(
        self, traces: Sequence[Trace], parts: Sequence[Parts], vectors: Vectors, embedder: Embedder
    ) -> Iterator[Query]:
        embed = partial(embed_cores, embedder=embedder, advance=None)
        middles = self.middles.read(parts, vectors, self.index, embed) if self.middles else []
        cosines = relevances(parts, embed) if self.relevances else []
        return prepare(traces, parts, vectors, self.index, None, middles, cosines)

    def _score(self, queries: Iterator[Query], *, explain: bool = False) -> Iterator[Scored]:
        for batch in in_batches(queries):
            self.measures.fill(batch)
            vectors = np.array([query.vector for query in batch])
            topics = (vectors @ self.topic_centers.T).argmax(axis=1).tolist()
            shifts = self.shift.measure(batch, vectors)
            for query, judgement, shift, vector, topic in zip(
                batch, self.scorer.judge(batch), shifts, unit_length(vectors), topics, strict=True
            ):
                yield Scored(
                    trace=query.trace,
                    assessment=self._assessment(query, judgement, shift, explain=explain),
                    vector=vector,
                    topic=topic,
                    features=query.columns | judgement.features,
                )

    def _assessment(
        self, query: Query, judgement: Judgement, shift: Shift, *, explain: bool
    ) -> Assessment:
        flagged = judgement.p_value <= self.threshold.p_value
        reasons = self.scorer.reasons(query, judgement, at_least_one=flagged or explain)
        contexts = self.measures.fitted["generic"]
        checks = failed_checks(
            query.trace, answers_recorded=self.answers_recorded, contexts=contexts
        )
        assessment = Assessment(
            id=query.trace.id,
            baseline=None,
            score=judgement.score,
            p_value=judgement.p_value,
            flagged=flagged,
            axes=judgement.axes,
            reasons=(*reasons, *checks),
            shift=shift,
            neighbors=self._neighbors(query),
        )
        return self._suspected(assessment, query, query.columns)

    def _suspected(self, assessment: Assessment, query: Query, columns: Row) -> Assessment:
        return with_suspicion(assessment, query.trace, query.parts.core, columns, self.norms)

    def _neighbors(self, query: Query) -> tuple[Neighbor, ...]:
        """Each prompt once, though all the steps of a run have it."""
        found: dict[str, Neighbor] = {}
        for row, similarity in zip(
            query.neighbors.tolist(), query.similarities.tolist(), strict=True
        ):
            if len(found) == _NEIGHBORS_SHOWN:
                break
            member, prompt = self.excerpts[row]
            found.setdefault(prompt, Neighbor(member, prompt, min(round(similarity, 3), 1.0)))
        return tuple(found.values())


def embed_cores(cores: Sequence[str], embedder: Embedder, advance: Advance | None) -> Vectors:
    """Vectors on the grid. Each distinct text is embedded once."""
    rows_of: dict[str, list[int]] = {}
    for row, core in enumerate(cores):
        rows_of.setdefault(both_ends(core, 20_000), []).append(row)
    texts = list(rows_of)
    vectors = np.empty((len(cores), embedder.dimensions), np.float32)
    for start in range(0, len(texts), _EMBEDDED_AT_ONCE):
        some = texts[start : start + _EMBEDDED_AT_ONCE]
        embedded = embedder.embed(some, advance)
        if not np.isfinite(embedded).all():
            raise InputError(
                f"The embedding model {embedder.name!r} gave NaN. Choose another model."
            )
        rows = [rows_of[text] for text in some]
        vectors[[*chain(*rows)]] = on_grid(embedded).repeat([*map(len, rows)], axis=0)
    if advance and len(texts) < len(cores):
        advance(len(cores) - len(texts))
    return vectors


def recalled(
    parts: Sequence[Parts], middles: Middles | None, cosines: dict[str, float]
) -> tuple[list[Middle], list[float | None]]:
    """What the model read of a baseline's own calls beside their vectors. Nothing, of any other."""
    return (
        [middles.recall(each.whole) for each in parts] if middles else [],
        [cosines.get(relevance_key(each)) for each in parts] if cosines else [],
    )


def as_if_new(baseline: FittedBaseline, traces: Sequence[Trace]) -> dict[int, Scored]:
    """By row, the traces that it was fitted to, each scored with its own unit left out."""
    places = {_call(baseline.members[row]): place for place, row in enumerate(baseline.fit_rows)}
    own = {row: places[call] for row, call in enumerate(map(_call, traces)) if call in places}
    results = baseline.left_out(np.array([*own.values()])) if own else []
    return {row: replace(each, trace=traces[row]) for row, each in zip(own, results, strict=True)}


def _call(trace: Trace) -> tuple[object, ...]:
    """Many logs number their rows from 1 each day, so an id is not enough."""
    return trace.id, trace.prompt, trace.reasoning, trace.answer, len(trace.history)
