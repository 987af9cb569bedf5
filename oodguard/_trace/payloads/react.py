"""Agents that act in plain text (ReAct), read as the reasoning, tool calls and results of others.

Yao et al., "ReAct: Synergizing Reasoning and Acting in Language Models", 2022.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from oodguard._trace.history import Message, ToolCall, as_sent
from oodguard._trace.memo import memoised
from oodguard._trace.payloads.draft import arguments_text
from oodguard._trace.payloads.fields import as_json, fields_of, first, first_text, from_json
from oodguard._trace.records import Trace

MOST_CALLS = 5_000
"""In one row. Each has its own list of the messages before it, which at this many take 200 MB."""
OF_THE_SESSION = (
    *("time", "system", "model", "mode", "persona", "context"),
    *("session", "user", "tags", "tools"),
)
"""What a record of a whole run says of each call. The rest, such as its cost, goes to the last."""

_LABEL = re.compile(
    r"^[ \t*#]{0,6}(Question|Thought|Action Input|Action|Observation|Final Answer)"
    r"(?: \d{1,4})?\*{0,2}:\*{0,2}",
    re.MULTILINE,
)
_CUE = re.compile(r"\nThought(?: \d{1,4})?:\s{0,9}\Z")
_RESULT = re.compile(r"\s{0,9}Observation(?: \d{1,4})?:")
# A reply that was cut off leaves its bracket open.
_CALL = re.compile(r"`?([A-Za-z_][\w.-]{0,63})(?:\[(.*?)\]?|\((.*)\))?`?", re.DOTALL)
_NUMBERED = re.compile(r"Action \d{1,4}\*{0,2}:")
_SENTENCE = re.compile(r"[A-Z][a-z']{0,30}[ ,][^\n]*[.!?]")
_FENCE = "```"
_ENDINGS = ("finish", "final answer")
# Messages that are looked through for a result, so that other chats cost the same at any turn.
_LATEST = 10
# For an action that is only a command, such as a line of SQL.
_UNNAMED = "action"


@dataclass(frozen=True, slots=True)
class Step:
    thought: str = ""
    call: ToolCall | None = None
    result: str | None = None
    failed: bool = False
    answer: str = ""

    def messages(self) -> Iterator[Message]:
        if self.call:
            yield {"role": "assistant", "content": self.thought, "tool_calls": [self.call]}
            result: Message = {
                "role": "tool",
                "content": self.result or "",
                "name": self.call["name"],
            }
            yield result | {"error": True} if self.failed else result
        else:
            yield {"role": "assistant", "content": self.answer}


def step_of(thought: str, action: str, given: object = None, result: str | None = None) -> Step:
    """`given` is the action's input, where that is written apart.

    >>> step_of("", "Search[Oslo]").call, step_of("", "Finish[Rain]").answer
    ({'name': 'Search', 'arguments': 'Oslo'}, 'Rain')
    """
    blob = fields_of(from_json(action.strip("`").removeprefix("json")))
    if name := first_text(blob, "action", "tool", "name"):
        given = first(blob, "action_input", "tool_input", "arguments", "args", "input")
    elif given is not None:
        name = action.partition("\n")[0].strip("`* ")
    elif written := _CALL.fullmatch(action):
        name, given = written[1], written[2] or written[3]
    else:
        name, given = _UNNAMED, action
    if name.lower() in _ENDINGS:
        return Step(thought, answer=as_json(given))
    return Step(thought, {"name": name, "arguments": arguments_text(as_json(given))}, result)


def calls_of_steps(run: Trace, steps: Sequence[Step]) -> list[Trace]:
    """One for each step that follows the run's request. They share their messages."""
    shared = {name: getattr(run, name) for name in OF_THE_SESSION}
    calls, history, sent = [], run.history, as_sent(run.history, run.prompt)
    for step in steps[:-1]:
        calls.append(Trace(prompt=run.prompt, history=history, **shared, **_reply(step)))
        sent += step.messages()
        history = tuple(sent)
    return [*calls, replace(run, history=history, **_reply(steps[-1]))]


def _reply(step: Step) -> dict[str, Any]:
    return {
        "reasoning": step.thought or None,
        "reasoning_kind": "raw" if step.thought else "none",
        "answer": step.answer,
        "tool_calls": (dict(step.call),) if step.call else (),
    }


def react_calls(trace: Trace) -> list[Trace]:
    """The trace itself, unless it is in ReAct. A reply that holds results is several calls."""
    if trace.tool_calls:
        return [trace]
    cued = "Thought" in trace.prompt[-30:] and _CUE.search(trace.prompt) is not None
    asked = _with_scratchpad(_with_observations(trace), cued=cued)
    steps = steps_in(trace.answer, cued=cued or asked is not trace)
    if not steps and trace.answer and (steps := steps_in(trace.reasoning)):
        # The closing answer has been split off, and the working left as reasoning.
        if steps[-1].result is None and steps[-1].call:
            return [asked]
        closing = Step() if steps[-1].call else steps.pop()
        steps.append(replace(closing, answer=trace.answer))
    elif steps and trace.reasoning:
        steps[0] = replace(steps[0], thought=f"{trace.reasoning}\n\n{steps[0].thought}".strip())
    if not 0 < len(steps) <= MOST_CALLS:
        return [asked]
    return calls_of_steps(replace(asked, prompt=_CUE.sub("", asked.prompt).rstrip()), steps)


def steps_in(text: str | None, *, cued: bool = False) -> list[Step]:
    """Empty unless it acts. `cued` text goes on from a "Thought:" that ended the prompt."""
    if not text or "Action" not in text:
        return []
    steps: list[Step] = []
    acts, is_run = False, cued or _NUMBERED.search(text) is not None
    for number, parts in enumerate(_parts_of_steps(text)):
        if (lead := parts.get("", "")).count(_FENCE) % 2:
            lead = lead.rpartition(_FENCE)[0]
            if lead and not cued:  # The steps are quoted, as an example.
                return []
        thought = "\n\n".join(filter(None, (lead.strip(), parts.get("Thought"))))
        if (action := parts.get("Action")) is None:
            steps.append(Step(thought, answer=parts.get("Final Answer", "")))
            continue
        step = step_of(thought, action, parts.get("Action Input"), parts.get("Observation"))
        written = _CALL.fullmatch(action)
        is_word = written is not None and written[0] == written[1]
        signs = (
            "Thought" in parts or (cued and not number),
            "Observation" in parts and (is_run or acts or not _SENTENCE.fullmatch(action)),
            (not step.call or step.call["name"] != _UNNAMED) and (is_run or acts or not is_word),
        )
        # Minutes, diaries and reports have such lines too, with a word or a sentence to each.
        if "Action Input" not in parts and sum(signs) < 2:
            return []
        acts = True
        steps.append(replace(step, answer=parts.get("Final Answer", step.answer)))
    return steps if acts and all(step.call for step in steps[:-1]) else []


def split_task(run: str) -> tuple[str, str]:
    """The words before the first step of a run, and the rest.

    >>> split_task("Question: Why?\\nThought: Look.")
    ('Why?', 'Thought: Look.')
    """
    start = next((label.start() for label in _LABEL.finditer(run) if label[1] != "Question"), 0)
    return _LABEL.sub("", run[:start], count=1).strip(), run[start:]


def _parts_of_steps(text: str) -> Iterator[dict[str, str]]:
    """By label. A step ends with its result, or where a label comes again."""
    lead, *labelled = _LABEL.split(text)
    parts = {"": lead.strip()}
    for label, said in zip(labelled[::2], labelled[1::2], strict=True):
        if label in parts or "Observation" in parts:
            yield parts
            parts = {}
        parts[label] = said.strip()
    yield parts


def _with_scratchpad(trace: Trace, *, cued: bool) -> Trace:
    """The steps that end a prompt become its history. Those before its question are examples."""
    if "Observation" not in trace.prompt:
        return trace
    prompt = _CUE.sub("", trace.prompt) if cued else trace.prompt
    start = None
    for label in _LABEL.finditer(prompt):
        if label[1] in ("Question", "Final Answer"):
            start = None
        elif start is None:
            start = label.start()
    steps = steps_in(prompt[start:], cued=cued) if start and prompt[:start].strip() else []
    if not steps or (result := steps[-1].result) is None:
        return trace
    # Words that follow the steps, and a plain reply: it was asked about a run, as a judge is.
    reply = f"{trace.reasoning or ''}\n{trace.answer or ''}"
    if "\n\n" in result and trace.answer and not (cued or _LABEL.search(reply)):
        return trace
    prompt = prompt[:start].rstrip()
    taken = (message for step in steps for message in step.messages())
    return replace(trace, prompt=prompt, history=(*as_sent(trace.history, prompt), *taken))


def _with_observations(trace: Trace) -> Trace:
    """In a chat, each result is sent as the user's next message."""
    latest = (trace.prompt, *(each["content"] for each in trace.history[-_LATEST:]))
    if not (trace.history and any(map(_RESULT.match, latest))):
        return trace
    sent = as_sent(trace.history, trace.prompt)
    read = list(sent)
    for place, (acted, seen) in enumerate(pairwise(sent)):
        is_result = seen["role"] == "user" and _RESULT.match(seen["content"])
        if is_result and (pair := _exchange(acted["content"], seen["content"])):
            read[place : place + 2] = pair
    if read == sent:
        return trace
    if read[-1]["role"] == "user":
        return replace(trace, history=tuple(read[:-1]))
    said = (each["content"] for each in reversed(read) if each["role"] == "user")
    return replace(trace, prompt=next(said, trace.prompt), history=tuple(read))


@memoised  # So that the calls of a run share these messages too.
def _exchange(acted: str, seen: str) -> tuple[Message, ...]:
    steps = steps_in(f"{acted}\nObservation:", cued=True)
    if len(steps) != 1 or not steps[0].call:
        return ()
    return (*replace(steps[0], result=seen.partition(":")[2].strip()).messages(),)
