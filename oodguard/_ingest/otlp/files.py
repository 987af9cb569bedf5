"""OTLP in files and messages. Its calls are held back, since later lines may add to them."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from typing import Any

from oodguard._ingest.otlp import steps
from oodguard._ingest.otlp.assembly import Assembly
from oodguard._ingest.otlp.export import SOURCE, Export, read_export
from oodguard._ingest.otlp.layers import fuller
from oodguard._ingest.otlp.steps import Content, Evaluation, Layer, Step
from oodguard._ingest.otlp.wire import LOGS, SPANS
from oodguard._ingest.protocols import BadRow
from oodguard._ingest.rows.scratch import Scratch
from oodguard._trace.payloads.fields import from_json
from oodguard._trace.records import Trace

# In characters. A Collector writes a span within seconds of those before it, so little need wait.
_MOST_HELD = 32_000_000
_NO_CALL = "an evaluation names no call in these files. Ingest them together with its spans."


class OTLPFormat:
    """What the Collector's file exporter writes: one export, of spans or logs, to a line."""

    def recognises(self, record: Mapping[str, Any]) -> bool:
        return any(isinstance(from_json(record.get(s.resources)), list) for s in (SPANS, LOGS))

    def traces(self, record: Mapping[str, Any]) -> Iterator[Export]:
        yield read_export(record)


class HeldSpans:
    """The latest traces in memory. What older ones still wait for is kept on disk."""

    def __init__(self) -> None:
        self._assembly = Assembly()
        self._sizes: dict[str, int] = {}
        """By trace, the latest last."""
        self._size = 0
        self._calls: dict[str, Trace] = {}
        self._untold: dict[str, None] = {}
        self._open: dict[str, None] = {}
        """The traces that have had a step since the last `leftovers`."""
        self._waiting = Scratch()
        self._has_spilled = False

    def __bool__(self) -> bool:
        return bool(self._open or self._has_spilled)

    def add(self, export: Export, origin: BadRow) -> Iterator[Trace | BadRow]:
        """Yields what can wait no longer. `origin` is the line that the export was read from."""

        def placed(row: BadRow) -> BadRow:
            return replace(row, source=origin.source, line=origin.line)

        yield from (placed(row) if isinstance(row, BadRow) else row for _, row in export.loose)
        # A file's calls all go to one app.
        export.steps = [
            replace(step, app=None, unread=placed(step.unread))
            if isinstance(step, Layer) and step.unread
            else replace(step, app=None)
            for step in export.steps
        ]
        share = len(origin.text) // max(len(export.steps), 1)
        for step in export.steps:
            while self._has_spilled and (kept := self._waiting.pop(step.trace_id)):
                self._assembly.restore(map(steps.from_json, kept.splitlines()))
            self._sizes[step.trace_id] = self._sizes.pop(step.trace_id, 0) + share
            self._size += share
            self._open[step.trace_id] = None
        self._assembly.add(export)
        if self._size > _MOST_HELD:
            yield from self._evict()

    def leftovers(self) -> Iterator[Trace | BadRow]:
        """All that is not told yet. A call that later lines add to is told again."""
        if not self:
            return
        self._settle()
        untold, self._untold, traces, self._open = self._untold, {}, self._open, {}
        yield from sorted(map(self._calls.__getitem__, untold), key=lambda call: str(call.time))
        yield from _unfinished(self._assembly, traces)
        for kept in self._waiting.drain():
            yield from _unfinished(Assembly(map(steps.from_json, kept.splitlines())), None)
        self._has_spilled = False

    def _settle(self) -> None:
        for span, call in self._assembly.settle(self._recall):
            assert span.call
            self._calls[span.call] = (
                fuller(self._calls[span.call], call) if span.call in self._calls else call
            )
            self._untold[span.call] = None
        for score, named in self._assembly.scores():
            if named and named.call and (held := self._calls.get(named.call)):
                self._calls[named.call] = replace(
                    held, scores={**held.scores, score.name: score.value}
                )
                self._untold[named.call] = None
                self._assembly.discard(score)

    def _recall(self, _: Collection[Layer]) -> Mapping[str, Trace]:
        return self._calls

    def _evict(self) -> Iterator[Trace]:
        """Half at a time, since each settling goes through all that is held."""
        self._settle()
        gone: list[Step] = []
        for trace_id in [*self._sizes]:
            if self._size <= _MOST_HELD // 2:
                break
            self._size -= self._sizes.pop(trace_id)
            self._open.pop(trace_id, None)
            gone += self._assembly.remove(trace_id)
        for trace_id, waiting in groupby(filter(_is_waiting, gone), attrgetter("trace_id")):
            self._waiting.push(trace_id, "\n".join(map(steps.to_json, waiting)))
            self._has_spilled = True
        for call_id in (step.call for step in gone if isinstance(step, Layer) and step.call):
            call = self._calls.pop(call_id, None)
            if call and call_id in self._untold:
                del self._untold[call_id]
                yield call


def _is_waiting(step: Step) -> bool:
    if isinstance(step, Layer):
        return step.unread is not None
    return not step.used if isinstance(step, Content) else isinstance(step, Evaluation)


def _unfinished(assembly: Assembly, traces: Iterable[str] | None) -> Iterator[Trace | BadRow]:
    waiting = [*filter(_is_waiting, assembly.steps(Step, traces))]
    unread = {step.key: step.unread for step in waiting if isinstance(step, Layer) and step.unread}
    yield from unread.values()
    logged = dict.fromkeys(s.key for s in waiting if isinstance(s, Content) and s.key not in unread)
    yield from (row for _, row in assembly.orphans(logged))
    for score in (step for step in waiting if isinstance(step, Evaluation)):
        named = f"{score.name} of {score.response_id or score.own_id}"
        yield BadRow(source=SOURCE, line=None, reason=_NO_CALL, text=named)
