"""What is remembered of each span and log, for those of its trace that are yet to come."""

import json
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from oodguard._ingest.privacy.fingerprints import Fingerprint
from oodguard._ingest.protocols import BadRow
from oodguard._trace.records import Trace, present_fields

Key = tuple[str, str]
"""A trace's id and a span's."""


class SpanId(str):
    """TRACEID-SPANID. Unlike a log's ids it names one call, whatever else is said of that."""

    __slots__ = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Step:
    trace_id: str
    span_id: str
    piece: str = ""
    """Tells apart the logs and events of one span. Empty for the span itself."""
    parent_id: str | None = None
    start: int = 0
    end: int = 0
    """Both in nanoseconds."""
    app: str | None = None
    session: str | None = None
    user: str | None = None
    secrets: tuple[Fingerprint, ...] = ()
    """Those that its text named, which the rest of its trace may repeat."""

    @property
    def key(self) -> Key:
        return self.trace_id, self.span_id

    @property
    def own_id(self) -> SpanId:
        return SpanId(f"{self.trace_id}-{self.span_id}")


@dataclass(frozen=True, slots=True, kw_only=True)
class Frame(Step):
    """A span that only encloses others, such as an agent's or a request's."""

    is_root: bool = False
    """Of its trace, or of one service's part in it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Supply(Step):
    """A span that feeds the model calls after it."""

    kind: Literal["tool", "retriever", "reranker"]
    name: str = ""
    call_id: str = ""
    arguments: str = ""
    result: str = ""
    error: bool = False
    passages: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Layer(Step):
    """One tracer's span of a model call. It holds none of the call's text."""

    tracer: str = ""
    service: str | None = None
    model: str | None = None
    response_id: str | None = None
    failed: bool = False
    ends_stream: bool = False
    """It was written after the span of the stream's request had ended."""
    asked: str = ""
    answered: str = ""
    """Digests of the prompt and the reply. Empty where the span has none."""
    call: str | None = None
    """The id of the trace that it is part of. None while it cannot be read."""
    own_messages: int = 0
    own_passages: bool = False
    """What it had before tools and retrievers added to it."""
    states: tuple[str, ...] = ()
    """Which of `layers.SETTING` it has."""
    bare: Trace | None = None
    """All that a span with no prompt says but its reply, for logs to fill."""
    unread: BadRow | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Content(Step):
    """Messages that were sent as logs: some or all of one call's."""

    said: Trace | None
    """Its history has every message, the last too. None for an embedding's."""
    used: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Evaluation(Step):
    """A score of a span, or of the reply with that id. Without a span, its ids are empty."""

    name: str
    value: float
    reason: str | None = None
    response_id: str | None = None
    used: bool = False
    """It has been given, and is kept in case its reason repeats a secret that is named later."""


def text_of(step: Step) -> Trace | None:
    """The users' text that it holds, in the form that redaction takes."""
    if isinstance(step, Supply):
        return Trace(
            system=step.name, prompt=step.arguments, answer=step.result, passages=step.passages
        )
    if isinstance(step, Evaluation):
        return Trace(prompt=step.reason) if step.reason else None
    return (
        step.said if isinstance(step, Content) else step.bare if isinstance(step, Layer) else None
    )


def with_text(step: Step, said: Trace) -> Step:
    """The reverse of `text_of`."""
    if isinstance(step, Supply):
        name, result = said.system or "", said.answer or ""
        return replace(
            step, name=name, arguments=said.prompt, result=result, passages=said.passages
        )
    if isinstance(step, Evaluation):
        return replace(step, reason=said.prompt)
    if isinstance(step, Layer):
        return replace(step, bare=said)
    return replace(step, said=said) if isinstance(step, Content) else step


_KINDS = {kind.__name__: kind for kind in (Frame, Supply, Layer, Content, Evaluation)}


def to_json(step: Step) -> str:
    def plain(value: Any) -> dict[str, Any]:
        if isinstance(value, Trace):
            return present_fields(value)
        return {f.name: v for f in fields(value) if (v := getattr(value, f.name)) != f.default}

    return json.dumps([type(step).__name__, step], default=plain)


def from_json(written: str) -> Step:
    kind, given = json.loads(written)
    readers: dict[str, Any] = {"bare": Trace.from_dict, "said": Trace.from_dict, "passages": tuple}
    readers["states"] = tuple
    readers["unread"] = lambda row: BadRow(**row)
    readers["secrets"] = lambda rows: tuple(Fingerprint(*row) for row in rows)
    read = {name: readers[name](given[name]) for name in readers if given.get(name)}
    return _KINDS[kind](**given | read)
