"""Reading each span and log of an export by itself, into the step that is kept of it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from oodguard._ingest.otlp import events, spans, wire
from oodguard._ingest.otlp.conventions import genai, mlflow
from oodguard._ingest.otlp.conventions.registry import find
from oodguard._ingest.otlp.steps import Content, Evaluation, Frame, Key, Layer, Step, Supply
from oodguard._ingest.otlp.wire import LOGS, SPANS, Record
from oodguard._ingest.protocols import BadRow
from oodguard._ingest.rows.ids import digest
from oodguard._ingest.rows.logged_call import label
from oodguard._trace.errors import InputError
from oodguard._trace.payloads.fields import amount, first, text
from oodguard._trace.records import Trace
from oodguard._trace.scores import as_number, valid_score_name

APP = "oodguard.app"
SOURCE = "OTLP"
_SERVING = (2, "2", "SPAN_KIND_SERVER", 5, "5", "SPAN_KIND_CONSUMER")
_EVALUATION = "gen_ai.evaluation.result"
_OWNERS = ("session", "user")
_NO_SPAN = (
    "a log holds a message, but names no span, so its call is not known. Have the tracer put "
    "content on its spans."
)


@dataclass(slots=True)
class Export:
    steps: list[Step] = field(default_factory=list)
    calls: dict[Key, Trace] = field(default_factory=dict)
    """What each model span says by itself. Its prompt is empty if it has none."""
    loose: list[tuple[str | None, Trace | BadRow]] = field(default_factory=list)
    """What nothing can be joined to, each after the app that it names."""

    def __bool__(self) -> bool:
        """Whether any of it has to do with a model call."""
        return bool(self.loose) or not all(isinstance(step, Frame) for step in self.steps)

    @property
    def trace_ids(self) -> set[str]:
        return {step.trace_id for step in self.steps}

    def change_calls(self, fields: Mapping[str, Any]) -> None:
        self.calls = {key: replace(call, **fields) for key, call in self.calls.items()}
        self.loose = [
            (a, replace(r, **fields) if isinstance(r, Trace) else r) for a, r in self.loose
        ]


class Owners:
    """The session and the user are often set on only one span of a trace."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._stated: dict[tuple[str | None, str], set[str]] = defaultdict(set)
        for span in records:
            for fact in _OWNERS if span.trace_id and span.attributes else ():
                if value := label(find(span.attributes, fact)):
                    self._stated[span.trace_id, fact].add(value)

    def agreed(self, span: Record, fact: str) -> str | None:
        stated = self._stated.get((span.trace_id, fact), ())
        return next(iter(stated)) if len(stated) == 1 else None


def spans_in(request: Mapping[str, Any]) -> Iterator[Record]:
    """With the attributes that their events stand for."""
    for span in wire.records(request, SPANS):
        said = [(e.name, e.attributes) for e in span.events("gen_ai.") if e.name != _EVALUATION]
        attributes = mlflow.attributes_of(span)
        if said or attributes is not span.attributes:
            span = replace(span, attributes={**genai.event_content(said), **attributes})
        yield span


def read_export(request: Mapping[str, Any], owners: Owners | None = None) -> Export:
    """`owners` are those of the whole request, where this is a piece of one."""
    export, found = Export(), [*spans_in(request)]
    owners = owners or Owners(found)
    evaluations: list[Record] = []
    for span in found:
        _add_span(export, span, owners)
        evaluations += span.events(_EVALUATION)
    by_span: dict[object, list[Record]] = defaultdict(list)
    for log in wire.records(request, LOGS):
        if log.name == _EVALUATION:
            evaluations.append(log)
        elif events.is_content(log):
            by_span[(log.trace_id, log.span_id) if _has_ids(log) else len(by_span)].append(log)
    for logs in by_span.values():
        _add_logs(export, logs)
    for event in evaluations:
        _add_evaluation(export, event)
    return export


def _add_span(export: Export, span: Record, owners: Owners) -> None:
    kind = spans.kind_of(span.attributes) if span.attributes else "other"
    start = span.time("startTimeUnixNano")
    place: dict[str, Any] = _place(span) | {"parent_id": span.parent_id, "start": start}
    place["end"] = max(start, span.time("endTimeUnixNano"))
    place |= {fact: label(find(span.attributes, fact)) for fact in _OWNERS if span.attributes}
    if kind == "model":
        _add_call(export, span, place | {f: place[f] or owners.agreed(span, f) for f in _OWNERS})
    elif _has_ids(span) and kind == "other":
        is_root = span.parent_id is None or span.fields.get("kind") in _SERVING
        export.steps.append(Frame(**place, is_root=is_root))
    elif _has_ids(span):
        export.steps.append(Supply(**place, **spans.supplied(span, kind)))


def _add_call(export: Export, span: Record, place: dict[str, Any]) -> None:
    streamed = amount(find(span.attributes, "stream_seconds"))
    if streamed is not None and streamed * 1e9 < place["start"]:
        place["start"] -= int(streamed * 1e9)
    call = spans.logged_call(
        span,
        time=place["start"] or None,
        end_time=span.time("endTimeUnixNano") or None,
        session=place["session"],
        user=place["user"],
    )
    convention, trace, unread = "", None, None
    try:
        convention, trace = spans.with_request(span, call)
    except ValueError as error:
        unread = _unread(span, str(error))
        with suppress(ValueError):
            trace = call.trace()
    # Ids that a tracer gives to two different spans name neither.
    is_named = (
        _has_ids(span) and export.calls.get((place["trace_id"], place["span_id"]), trace) == trace
    )
    if not (is_named and trace):
        export.loose += [(place["app"], row) for row in [unread or trace] if row]
        return
    layer = Layer(
        **place,
        tracer=f"{span.scope} {convention} {streamed is not None}",
        service=spans.service_of(span),
        model=trace.model,
        response_id=trace.response_id,
        failed=trace.status == "failed",
        ends_stream=streamed is not None,
        unread=unread,
    )
    export.steps.append(layer)
    export.calls[layer.key] = trace


def _add_logs(export: Export, logs: list[Record]) -> None:
    seen = Counter[int]()
    for call in events.by_call(logs):
        log, start = call[0], events.time_of(call[0])
        try:
            said = events.said_in(call)
            if _has_ids(log):
                # The same on a retry, and made of none of the text.
                seen[start] += 1
                piece = digest([(events.time_of(each), each.name) for each in call], seen[start])
                end = events.time_of(call[-1])
                export.steps.append(
                    Content(**_place(log), piece=piece, start=start, end=end, said=said)
                )
            elif said and log.name not in genai.MESSAGE_EVENTS and events.call_of([said]).prompt:
                export.loose.append((_app(log), events.call_of([said])))
            elif said:
                raise ValueError(_NO_SPAN)
        except ValueError as error:
            export.loose.append((_app(log), _unread(log, str(error))))


def _add_evaluation(export: Export, event: Record) -> None:
    said = {
        name.removeprefix("gen_ai.evaluation."): v for name, v in events.fields_in(event).items()
    }
    response_id = label(said.get("gen_ai.response.id"))
    try:
        name = valid_score_name(said.get("name"))
        if (value := as_number(first(said, "score.value", "score.label"))) is None:
            raise InputError("It has no gen_ai.evaluation.score.value, nor a label like 'pass'.")
        if not (response_id or _has_ids(event)):
            raise InputError("It names neither a span nor a gen_ai.response.id.")
    except InputError as error:
        if not said.get("error.type"):  # An evaluator that failed has no score to lose.
            export.loose.append((_app(event), _unread(event, str(error))))
        return
    time = events.time_of(event)
    export.steps.append(
        Evaluation(
            **_place(event),
            piece=f"score {digest(name, response_id)}",
            start=time,
            end=time,
            name=name,
            value=value,
            reason=text(said.get("explanation")) or None,
            response_id=response_id,
        )
    )


def _unread(record: Record, reason: str) -> BadRow:
    """A span's text is kept, to be tried again. A log alone makes no call."""
    is_span = "startTimeUnixNano" in record.fields or "parentSpanId" in record.fields
    name = f"{'span' if is_span else 'record'} {record.name[:100]!r}"
    name += f" of {record.scope[:100]}" if record.scope else ""
    where = f"{name}, {record.trace_id}-{record.span_id}, at {events.time_of(record)}"
    written = wire.alone(record) if is_span else where
    return BadRow(source=SOURCE, line=None, reason=f"{name}: {reason}", text=written)


def _has_ids(record: Record) -> bool:
    return bool(record.trace_id and record.span_id)


def _app(record: Record) -> str | None:
    return label(record.attributes.get(APP) or record.resource.get(APP))


def _place(record: Record) -> dict[str, Any]:
    return {"trace_id": record.trace_id or "", "span_id": record.span_id or "", "app": _app(record)}
