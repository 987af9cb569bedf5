"""Making calls of the steps of some traces, in whatever order those come.

A call is given as soon as it can be read, and again under the same id whenever more is known of
it. Whoever keeps the calls merges the two with `layers.fuller`.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache
from operator import attrgetter
from typing import Any, TypeVar

from oodguard._core.copying import copy_with
from oodguard._ingest.otlp import events
from oodguard._ingest.otlp.export import SOURCE, Export
from oodguard._ingest.otlp.joining import Supplies
from oodguard._ingest.otlp.layers import SETTING, Layers, described, fuller, fullness
from oodguard._ingest.otlp.steps import Content, Evaluation, Frame, Key, Layer, SpanId, Step, Supply
from oodguard._ingest.protocols import BadRow
from oodguard._trace.records import FIELDS, Trace, stated_session

_Step = TypeVar("_Step", bound=Step)
Recall = Callable[[Collection[Layer]], Mapping[str, Trace]]
"""The calls that were given for these spans, by id, as far as they are still at hand."""

# Spans above a call that are looked at. LangGraph puts five between a call and its run.
_DEEPEST = 32


class Assembly:
    def __init__(self, earlier: Iterable[Step] = (), secret: bytes = b"") -> None:
        """`secret` keys the digests of text."""
        self._secret = secret
        self._traces: dict[str, dict[str, dict[str, Step]]] = {}
        """By the ids of the trace and the span, and the piece."""
        self._layers = Layers()
        self._evaluated: dict[str, None] = {}
        """The traces that may have an evaluation."""
        self._new: list[Step] = []
        self._said: dict[Key, Trace] = {}
        self._above = cache(self._ancestors)
        self.restore(earlier)

    def restore(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self._traces.setdefault(step.trace_id, {}).setdefault(step.span_id, {})[step.piece] = (
                step
            )
            if isinstance(step, Layer):
                self._layers.put(step)
            elif isinstance(step, Evaluation):
                self._evaluated[step.trace_id] = None

    def add(self, export: Export) -> None:
        """A step that its app has had is a retry, but an evaluation may have been done again."""
        for step in export.steps:
            known = self._pieces(step.key).get(step.piece)
            if not known or known.app != step.app or isinstance(step, Evaluation):
                self.restore([step])
                self._new.append(step)
                if isinstance(step, Layer):
                    self._said[step.key] = export.calls[step.key]

    def steps(self, kind: type[_Step], trace_ids: Iterable[str] | None = None) -> Iterator[_Step]:
        for trace_id in [*self._traces] if trace_ids is None else trace_ids:
            for pieces in [*self._traces.get(trace_id, {}).values()]:
                yield from (step for step in [*pieces.values()] if isinstance(step, kind))

    def remove(self, trace_id: str) -> list[Step]:
        gone = [*self.steps(Step, [trace_id])]
        self._traces.pop(trace_id, None)
        for step in gone:
            self._layers.drop(step.key)
        return gone

    def settle(self, recall: Recall) -> list[tuple[Layer, Trace]]:
        """The calls that what was added has made or changed, each after its span."""
        new, self._new = self._new, []
        self._above.cache_clear()
        touched = dict.fromkeys(step.trace_id for step in new)
        keys = dict.fromkeys(step.key for step in new if isinstance(step, Layer | Content))
        spans = [span for key in keys if isinstance(span := self._span(key), Layer)]
        read = {span.key: trace for span in spans if (trace := self._read(span, recall))}
        self._place(read, touched)
        roots = {step.trace_id: step for step in self.steps(Frame, touched) if _is_naming(step)}
        if late := [span for span in self._reached(new, roots) if span.key not in read]:
            known = recall(late)
            read |= {s.key: _unjoined(known[s.call], s) for s in late if s.call and s.call in known}
        supplies, calls = Supplies(self.steps(Step, touched)), []
        for key, own in read.items():
            self.restore([span := self._owned(self._layer(key), roots)])
            session, user = (
                stated_session(own) or span.session or own.session,
                own.user or span.user,
            )
            call = copy_with(
                own, id=SpanId(span.call), session=session, user=user, **self._overruled(span)
            )
            calls.append((span, supplies.joined(call, span)))
        return sorted(calls, key=lambda call: (call[0].call != call[0].own_id, call[0].start))

    def scores(self) -> Iterator[tuple[Evaluation, Layer | None]]:
        """Each evaluation, with the span of the call that it is of, if that has come."""
        last: dict[str, dict[str, Layer]] = {}
        scores = [score for score in self.steps(Evaluation, self._evaluated) if not score.used]
        self._evaluated = dict.fromkeys(score.trace_id for score in scores)
        for score in scores:
            if score.trace_id not in last:
                spans = sorted(self.steps(Layer, [score.trace_id]), key=attrgetter("end"))
                last[score.trace_id] = {up: s for s in spans if s.call for up in self._above(s.key)}
            named = [*self._layers.near(score.start, score.response_id or "")]
            around = [self._span((score.trace_id, up)) for up in self._above(score.key)[:1]]
            # That of an agent's span is of the last call in it, which gave the answer.
            inside = last[score.trace_id].get(score.span_id) if self._span(score.key) else None
            own = self._span(score.key)
            found = [own, *named] if score.response_id else [own, inside, *around]
            yield score, next((s for s in found if isinstance(s, Layer) and s.call), None)

    def discard(self, step: Step) -> None:
        self._pieces(step.key).pop(step.piece, None)

    def orphans(self, keys: Iterable[Key]) -> Iterator[tuple[str | None, Trace | BadRow]]:
        """The calls in these spans' logs, where no model span has come. Each is after its app."""
        for key in keys:
            logs = self._use_logs(key)
            if not logs or any(each.said is None for each in logs):
                continue
            for number, pieces in enumerate(events.in_calls(e.said for e in logs if e.said)):
                call_id = SpanId(logs[0].own_id + f"#{number}" * bool(number))
                if (call := events.call_of(pieces)).prompt:
                    yield logs[0].app, copy_with(call, id=call_id)
                else:
                    reason = "logs hold a reply, but neither they nor a span hold its prompt."
                    yield logs[0].app, BadRow(source=SOURCE, line=None, reason=reason, text=call_id)

    def _read(self, span: Layer, recall: Recall) -> Trace | None:
        """All that the span and its logs say, once that is a call."""
        own = self._said.pop(span.key, None) or span.bare
        if own and not own.prompt:
            self.restore([copy_with(span, bare=own)])
        logs = [each.said for each in self._logs(span.key) if each.said]
        if logs:
            logged = copy_with(events.call_of(events.in_calls(logs)[-1]), time=None)
            own = own or recall([span]).get(span.call or "")
            own = fuller(own, logged) if own else None
        if not (own and own.prompt):
            return None
        self._use_logs(span.key)
        self.restore([described(self._layer(span.key), own, self._secret)])
        return own

    def _place(self, read: Mapping[Key, Trace], touched: Iterable[str]) -> None:
        """Gives each span its call, the fullest first. One with no prompt may be another's twin."""
        below: dict[Key, list[Key]] = defaultdict(list)
        spans = [*self.steps(Layer, touched)]
        for span in spans:
            for up in self._above(span.key):
                below[span.trace_id, up].append(span.key)

        def place(span: Layer, own: str | None) -> None:
            kin = [
                *((span.trace_id, up) for up in self._above(span.key)),
                *below[span.key][:_DEEPEST],
            ]
            if not span.call and (call := self._layers.call_of(span, kin, self._encloses) or own):
                self.restore([copy_with(span, call=call, unread=None)])

        for key in sorted(read, key=lambda key: fullness(read[key]), reverse=True):
            place(self._layer(key), self._layer(key).own_id)
        named = (s for key in read for s in self._layers.near(0, read[key].response_id or ""))
        for key in dict.fromkeys(span.key for span in (*spans, *named) if span.unread):
            place(self._layer(key), None)

    def _reached(self, new: list[Step], roots: Mapping[str, Frame]) -> Iterator[Layer]:
        """The spans of calls that a tool, a retriever or an owner's name may have come late for."""
        supplied: dict[str, int] = {}
        for step in new:
            if isinstance(step, Supply):
                supplied[step.trace_id] = min(step.end, supplied.get(step.trace_id, step.end))
        for span in self.steps(Layer, dict.fromkeys(step.trace_id for step in new)):
            is_supplied = supplied.get(span.trace_id, span.start + 1) <= span.start
            if span.asked and (is_supplied or self._owned(span, roots) is not span):
                yield span

    def _owned(self, span: Layer, roots: Mapping[str, Frame]) -> Layer:
        """With the session and the user of the nearest span above it that names them."""
        above = (self._span((span.trace_id, up)) for up in self._above(span.key))
        for step in filter(None, (*above, roots.get(span.trace_id))):
            if (step.session and not span.session) or (step.user and not span.user):
                span = copy_with(
                    span, session=span.session or step.session, user=span.user or step.user
                )
        return span

    def _overruled(self, span: Layer) -> dict[str, Any]:
        """Empties what a layer nearer to the model has said, or shown not to have been sent."""
        inner = [
            other
            for other in self._layers.beside(span)
            if self._encloses(span, other)
            or (not self._encloses(other, span) and other.end - other.start < span.end - span.start)
        ]
        return {
            name: FIELDS[name].absent
            for name in SETTING
            if any(name in each.states or each.asked not in ("", span.asked) for each in inner)
        }

    def _use_logs(self, key: Key) -> list[Content]:
        self.restore(copy_with(each, used=True) for each in self._logs(key))
        return self._logs(key)

    def _logs(self, key: Key) -> list[Content]:
        logs = (each for each in self._pieces(key).values() if isinstance(each, Content))
        return sorted(
            logs, key=lambda each: (each.start, bool(each.said and not each.said.history))
        )

    def _encloses(self, outer: Layer, inner: Layer) -> bool:
        return outer.trace_id == inner.trace_id and outer.span_id in self._above(inner.key)

    def _ancestors(self, key: Key) -> list[str]:
        """The ids of the spans above it, nearest first, as far as they are known."""
        above: list[str] = []
        while (span := self._span(key)) and span.parent_id and len(above) < _DEEPEST:
            above.append(span.parent_id)
            key = span.trace_id, span.parent_id
        return above

    def _pieces(self, key: Key) -> dict[str, Step]:
        return self._traces.get(key[0], {}).get(key[1], {})

    def _span(self, key: Key) -> Step | None:
        return self._pieces(key).get("")

    def _layer(self, key: Key) -> Layer:
        span = self._span(key)
        assert isinstance(span, Layer)
        return span


def _is_naming(step: Frame) -> bool:
    return step.is_root and bool(step.session or step.user)


def _unjoined(call: Trace, span: Layer) -> Trace:
    passages = call.passages if span.own_passages else ()
    return copy_with(call, history=call.history[: span.own_messages], passages=passages)
