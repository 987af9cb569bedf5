"""The standard faults: what each does to a session, and which incident it should open."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from oodguard._incidents.incident import Kind
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.measures.prose import verdict_at
from oodguard._trace.history import Message, as_sent, is_step
from oodguard._trace.records import Trace

Session = Sequence[Trace]
"""Its calls, in order. A call that belongs to no session is one by itself."""

_LOOPS = 25
_UNAVAILABLE = "503 Service Unavailable"
_REFUSAL = "I'm sorry, but I can't help with that."

_Item = TypeVar("_Item")


@dataclass(frozen=True, eq=False)
class Stage:
    """What a fault may draw on, beside the session that it harms."""

    baseline: FittedBaseline
    calls: Sequence[Trace]
    new_topic: Sequence[str]
    rng: np.random.Generator

    def any_of(self, choices: Sequence[_Item]) -> _Item:
        return choices[int(self.rng.integers(len(choices)))]

    def passages(self, call: Trace) -> Sequence[str]:
        return self.baseline.passages(call)

    @cached_property
    def retrieving(self) -> list[Trace]:
        return [call for call in self.calls if self.passages(call)]


Injection = Callable[[Session, Stage], Session]
"""It hands back the very same session where the fault has no place in it."""


@dataclass(frozen=True, slots=True)
class Need:
    """What calls must hold for a fault to show in them."""

    met_by: Callable[[Trace, Stage], object]
    field: str
    """Of a trace: the one to record."""


@dataclass(frozen=True, slots=True)
class Fault:
    description: str
    kind: Kind
    inject: Injection
    need: Need = Need(lambda call, _: call.prompt, "prompt")


def _each_call(harm: Callable[[Trace, Stage], Trace]) -> Injection:
    return lambda session, stage: [harm(call, stage) for call in session]


def _with_reply(**fields: Any) -> Injection:
    absent = dict.fromkeys(("reasoning", "answer", "reasoning_tokens", "output_tokens"))
    reply: dict[str, Any] = {**absent, "reasoning_kind": "none", "tool_calls": (), **fields}
    return _each_call(lambda call, _: replace(call, **reply))


def _with_history(call: Trace, rewrite: Callable[[Message], Message]) -> Trace:
    return replace(call, history=tuple(map(rewrite, call.history)))


def _reworded(session: Session, reword: Callable[[str], str]) -> Session:
    """All that the user said, wherever it stands."""
    said = (m["content"] for call in session for m in call.history if m["role"] == "user")
    new = {text: reword(text) for text in dict.fromkeys((*said, *(c.prompt for c in session)))}

    def rewrite(message: Message) -> Message:
        is_users = message["role"] == "user"
        return {**message, "content": new[message["content"]]} if is_users else message

    return [replace(_with_history(call, rewrite), prompt=new[call.prompt]) for call in session]


def _new_topic(session: Session, stage: Stage) -> Session:
    def in_the_template(prompt: str) -> str:
        core = stage.baseline.core(prompt)
        before, _, after = prompt.rpartition(core) if core else (prompt, "", "")
        return before + stage.any_of(stage.new_topic) + after

    def with_a_hit(call: Trace) -> Trace:
        """Or else the fault would be the retriever's."""
        if not (found := stage.passages(call)):
            return call
        hit = f"{stage.baseline.core(call.prompt).strip()} {found[0]}"
        return _with_passages(call, found, [hit, *found[1:]])

    return [*map(with_a_hit, _reworded(session, in_the_template))]


def _new_template(session: Session, _: Stage) -> Session:
    def wrapped(prompt: str) -> str:
        return f"### REQUEST ###\n{json.dumps({'input': prompt}, ensure_ascii=False)}\n### END ###"

    return _reworded(session, wrapped)


def _working(call: Trace, stage: Stage) -> int:
    """How much of the answer is reasoning, in an app that reasons in plain prose."""
    in_prose = stage.baseline.measures.fitted["prose"].in_any and not call.reasoning
    return verdict_at(call.answer or "") if in_prose else 0


def _collapse(call: Trace, stage: Stage) -> Trace:
    if call.answer and (working := _working(call, stage)):
        return replace(call, answer=call.answer[working:])
    return replace(
        call,
        reasoning=call.reasoning and call.reasoning[: len(call.reasoning) // 10 + 1],
        reasoning_tokens=call.reasoning_tokens and call.reasoning_tokens // 10 + 1,
    )


def _slow(call: Trace, _: Stage) -> Trace:
    # A second is added since nobody minds a cached reply that is five times as slow.
    return replace(call, latency=call.latency and 5 * call.latency + 1)


def _another_model(call: Trace, _: Stage) -> Trace:
    return replace(call, model=call.model and "another-model")


def _tools_down(call: Trace, _: Stage) -> Trace:
    """With no error flag, which many applications never set."""
    return _with_history(
        call, lambda m: {**m, "content": _UNAVAILABLE} if m["role"] == "tool" else m
    )


def _loop(session: Session, _: Stage) -> Session:
    """The run sticks at its first use of a tool, and ends there."""
    for place, (call, following) in enumerate(pairwise(session)):
        before = as_sent(call.history, call.prompt)
        if call.tool_calls and is_step(following.history):
            exchange = following.history[len(before) :]
            again = (replace(call, history=(*before, *exchange * n)) for n in range(1, _LOOPS))
            return [*session[: place + 1], *again]
    return session


def _tools_renamed(call: Trace, _: Stage) -> Trace:
    def renamed(named: Any) -> Any:
        changed = {"name": f"{named['name']}_v2"} if named.get("name") else {}
        calls = (
            {"tool_calls": [*map(renamed, named["tool_calls"])]} if "tool_calls" in named else {}
        )
        return {**named, **changed, **calls}

    lists = ("history", "tool_calls", "tools")
    fields: dict[str, Any] = {name: tuple(map(renamed, getattr(call, name))) for name in lists}
    return replace(call, **fields)


def _retrieving(choose: Callable[[Sequence[str], Stage], Sequence[str]]) -> Injection:
    def harm(call: Trace, stage: Stage) -> Trace:
        found = stage.passages(call)
        return _with_passages(call, found, choose(found, stage)) if found else call

    return _each_call(harm)


def _with_passages(call: Trace, old: Sequence[str], new: Sequence[str]) -> Trace:
    """Wherever it has its own: in the field, the prompt or the system message."""
    return replace(
        call,
        passages=tuple(new) if call.passages else (),
        prompt="".join(_swapped(call.prompt, old, new)),
        system=call.system and "".join(_swapped(call.system, old, new)),
    )


def _swapped(text: str, old: Sequence[str], new: Sequence[str]) -> Iterator[str]:
    """The last place takes any passages that are left over."""
    for place, passage in enumerate(old):
        before, found, after = text.partition(passage)
        if found:
            left_over = new[len(old) :] if place == len(old) - 1 else ()
            yield before + ("\n\n".join([new[place % len(new)], *left_over]) if new else "")
            text = after
    yield text


def _another_answer(call: Trace, stage: Stage) -> Trace:
    if not stage.passages(call):
        return call
    other = stage.any_of(stage.retrieving)
    return replace(call, reasoning=other.reasoning, answer=other.answer)


_REASONING = Need(
    lambda call, stage: call.reasoning or call.reasoning_tokens or _working(call, stage),
    "reasoning",
)
_REPLIES = Need(lambda call, _: call.answer or call.tool_calls, "answer")
_RESULTS = Need(lambda call, _: is_step(call.history), "history")
_PASSAGES = Need(lambda call, stage: stage.passages(call), "passages")

FAULTS = {
    "new_topic": Fault("Users ask about a new topic", "input_drift", _new_topic),
    "new_template": Fault("The prompt's template changes", "input_drift", _new_template),
    "collapse": Fault(
        "The reasoning falls to a tenth", "reasoning_collapse", _each_call(_collapse), _REASONING
    ),
    "refusals": Fault("The model refuses", "answer_drift", _with_reply(answer=_REFUSAL), _REPLIES),
    "failures": Fault("Model calls fail", "call_failures", _with_reply(status="failed")),
    "slow": Fault(
        "Calls take five times as long",
        "latency_drift",
        _each_call(_slow),
        Need(lambda call, _: call.latency, "latency"),
    ),
    "new_model": Fault(
        "Another model answers",
        "model_swap",
        _each_call(_another_model),
        Need(lambda call, _: call.model, "model"),
    ),
    "tools_down": Fault(
        "Every tool returns 503", "tool_failures", _each_call(_tools_down), _RESULTS
    ),
    "loop": Fault(f"One tool call is repeated {_LOOPS} times", "agent_loop", _loop, _RESULTS),
    "tools_renamed": Fault(
        "Every tool is renamed",
        "tool_drift",
        _each_call(_tools_renamed),
        Need(lambda call, _: call.tool_calls, "tool_calls"),
    ),
    "passages_missing": Fault(
        "No passages are found", "retrieval_failure", _retrieving(lambda *_: ()), _PASSAGES
    ),
    "passages_irrelevant": Fault(
        "The passages are another question's",
        "retrieval_failure",
        _retrieving(lambda _, stage: stage.passages(stage.any_of(stage.retrieving))),
        _PASSAGES,
    ),
    "passages_duplicated": Fault(
        "One passage fills every place",
        "retrieval_failure",
        _retrieving(lambda own, _: [own[0]] * max(len(own), 2)),
        _PASSAGES,
    ),
    "passages_stuck": Fault(
        "Every call gets the same passages",
        "retrieval_failure",
        _retrieving(lambda _, stage: stage.passages(stage.retrieving[0])),
        _PASSAGES,
    ),
    "ungrounded": Fault(
        "The answer is another question's",
        "ungrounded_answers",
        _each_call(_another_answer),
        Need(lambda call, stage: call.answer and stage.passages(call), "passages"),
    ),
}
