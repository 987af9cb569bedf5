"""Gives a model call what the tool and retriever spans of its trace supplied to it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import attrgetter

from oodguard._core.copying import copy_with
from oodguard._ingest.otlp.steps import Layer, Step, Supply
from oodguard._sdk.packing import INCOMPLETE_TAG
from oodguard._trace.declaration import texts_in
from oodguard._trace.history import Message, ToolCall, as_sent, is_step, latest_uses
from oodguard._trace.records import Trace

# Only so many spans before a call are looked at, or a long trace would take quadratic time.
_MOST_BEFORE = 256
# Of a passage. Enough to be no chance match, and short enough to be left when a template cuts it.
_QUOTE = 60
# A template takes the best passages, which come first.
_BEST = 5
# In characters, for one export. One span may feed many calls, and each is stored with its text.
_MOST_JOINED = 256_000_000
_UNRECORDED = ("", "__REDACTED__")


class Supplies:
    """The tools and retrievers of some traces, among the model spans that used them up."""

    def __init__(self, steps: Iterable[Step]) -> None:
        self._by_trace: dict[str, list[Step]] = defaultdict(list)
        bearing = (step for step in steps if isinstance(step, Supply | Layer))
        for step in sorted(bearing, key=attrgetter("end", "start")):
            self._by_trace[step.trace_id].append(step)
        self._room = _MOST_JOINED

    def joined(self, trace: Trace, call: Layer) -> Trace:
        if (whole := self._joined(trace, call)) is trace:
            return trace
        self._room -= _size(whole) - _size(trace)
        return (
            whole
            if self._room >= 0
            else replace(trace, tags={**trace.tags, INCOMPLETE_TAG: "spans"})
        )

    def _joined(self, trace: Trace, call: Layer) -> Trace:
        steps = self._by_trace.get(call.trace_id, [])
        stop = bisect_right(steps, call.start, key=attrgetter("end"))
        before = steps[max(stop - _MOST_BEFORE, 0) : stop]
        if not (supplies := [step for step in before if isinstance(step, Supply)]):
            return trace
        # A stream's request is a layer of this very call.
        others = (step for step in before if isinstance(step, Layer) and step.call != call.call)
        models = [step for step in others if step.start < call.start]
        used_until = max((step.start for step in models), default=-1)
        tools = _outermost([step for step in supplies if step.kind == "tool"])
        history, unseen = _with_outcomes(trace.history, tools)
        # Where the tracer shows no results among the messages, those of the call's own agent.
        own = {call.parent_id, *(step.span_id for step in models)}
        unseen = [step for step in unseen if step.end > used_until and step.parent_id in own]
        if unseen and not is_step(history):
            history = (*as_sent(history, trace.prompt), *_as_messages(unseen))
        trace = copy_with(trace, history=history)
        passages = trace.passages or _passages(trace, call, supplies, used_until)
        return copy_with(trace, passages=passages)


def _size(trace: Trace) -> int:
    return sum(len(text) for _, text in texts_in((trace.history, trace.passages)))


def _outermost(steps: list[Supply]) -> list[Supply]:
    """One that wraps others of its kind has the last word."""
    ids = {step.span_id for step in steps}
    return [step for step in steps if step.parent_id not in ids]


def _with_outcomes(
    history: Sequence[Message], tools: list[Supply]
) -> tuple[tuple[Message, ...], list[Supply]]:
    """The history with each result as its span tells it, and the spans that none is from."""
    left, told = sorted(tools, key=attrgetter("start")), list(history)
    results = [place for place, message in enumerate(history) if message["role"] == "tool"]
    for place in reversed(results[-_MOST_BEFORE:]):
        if step := _span_of(message := history[place], left):
            left = [each for each in left if each is not step]
            told[place] = message = message.copy()
            if message["content"] in _UNRECORDED:
                message["content"] = step.result
            if step.error:
                message["error"] = True
    return tuple(told), left


def _span_of(result: Message, tools: list[Supply]) -> Supply | None:
    """By the call's id. Failing that, that tool's latest to return this, or else its latest."""
    call_id = result.get("tool_call_id")
    alike = [step for step in tools if step.call_id == call_id] or [
        step for step in tools if step.name == result.get("name") and not (call_id and step.call_id)
    ]
    same = [step for step in alike if step.result == result["content"]]
    return (same or alike)[-1] if alike else None


def _as_messages(tools: list[Supply]) -> list[Message]:
    calls: list[ToolCall] = []
    results: list[Message] = []
    for step in tools:
        call_id = step.call_id or step.span_id
        calls.append({"name": step.name, "arguments": step.arguments or "{}", "id": call_id})
        results.append(
            {"role": "tool", "content": step.result, "name": step.name, "tool_call_id": call_id}
        )
        if step.error:
            results[-1]["error"] = True
    return [{"role": "assistant", "content": "", "tool_calls": calls}, *results]


def _passages(trace: Trace, call: Layer, before: list[Supply], used_until: int) -> tuple[str, ...]:
    """Those found since the last model call, or earlier ones that this call quotes.

    Several questions may be under way in one trace, so the call's own words and its parent
    choose among them.
    """
    found = _outermost([step for step in before if step.kind in ("retriever", "reranker")])
    if not found:
        return ()
    results = (use.result for use in latest_uses(trace.history))
    shown = " ".join(" ".join((trace.system or "", trace.prompt, *results)).split())

    def is_quoted(step: Supply) -> bool:
        starts = (" ".join(each[: 2 * _QUOTE].split())[:_QUOTE] for each in step.passages[:_BEST])
        return any(start in shown for start in starts)

    if fresh := [step for step in found if step.end > used_until]:
        siblings = [step for step in fresh if step.parent_id == call.parent_id]
        chosen = [*filter(is_quoted, fresh)] or siblings or fresh
    else:
        chosen = [*filter(is_quoted, found)]
    passages: list[str] = []
    for step in [step for step in chosen if step.kind == "reranker"] or chosen:
        known = set(passages)  # Two searches may overlap, but one's own duplicates are a fault.
        passages += [each for each in step.passages if each not in known]
    return tuple(passages)
