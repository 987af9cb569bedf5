"""The OpenAI Agents SDK: a run's result, the error that ends it, or its events."""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

from oodguard._trace.payloads.draft import Draft, Reply, kind_given_by
from oodguard._trace.payloads.fields import dig, fields_of, is_a, items, text
from oodguard._trace.payloads.frameworks.steps import Reader, class_of
from oodguard._trace.payloads.messages import read_content
from oodguard._trace.payloads.reply import read_into
from oodguard._trace.payloads.tools import is_result_item, read_tools

_RUNS = ("RunResult", "RunResultStreaming")
_EVENTS = ("RawResponsesStreamEvent", "RunItemStreamEvent", "AgentUpdatedStreamEvent")
_NO_ID = "__fake_id__"
"""Where it has made a response of the Responses API from another API's."""


class OpenAIAgents(Reader):
    _draft: Draft | None = None
    """The reply whose events are arriving."""
    _model: str | None = None
    _settled = 0
    """How many steps came from results. The rest are from events, which a result repeats."""

    @staticmethod
    def knows(value: object) -> bool:
        name = class_of(value, "agents")
        return name in _RUNS or name in _EVENTS or bool(name and _run_on(value))

    def add(self, value: Any) -> None:
        match class_of(value, "agents"):
            case "RawResponsesStreamEvent":
                self._add_raw(value.data)
            case "AgentUpdatedStreamEvent":
                self._meet(value.new_agent)
            case "RunItemStreamEvent":
                if is_result_item(fields_of(value.item.raw_item)):
                    self.hear(value.item.raw_item)
            case _:
                self._read(_run_on(value) or value)

    def close(self) -> None:
        if self._draft:
            self.called(self._reply(self._draft, ()), finished=False)

    def _add_raw(self, event: object) -> None:
        self._draft = draft = self._draft or Draft()
        read_into(draft, event)
        fields = fields_of(event)
        if text(fields.get("type")) in ("response.completed", "response.incomplete"):
            self._draft, output = None, items(dig(fields, "response", "output"))
            self.called(self._reply(draft, output), output)

    def _read(self, run: Any) -> None:
        del self.steps[self._settled :]
        self._draft, stored = None, fields_of(run)
        self.start([("user", run.input)] if is_a(run.input, str) else run.input)
        results = defaultdict[object, deque[object]](deque)
        agents = {}
        for item in run.new_items:
            raw = fields_of(item.raw_item)
            if is_result_item(raw):
                results[raw.get("call_id")].append(item.raw_item)
            else:
                agents[id(item.raw_item)] = item.agent
        for response in run.raw_responses:
            self._meet(next((agents[id(i)] for i in response.output if id(i) in agents), None))
            self.called(self._reply(_draft_of(response), response.output), response.output)
            for item in response.output:
                if waiting := results.get(fields_of(item).get("call_id")):
                    self.hear(waiting.popleft())
        if self.waiting and (stored.get("current_turn") or 0) > len(run.raw_responses):
            self._meet(stored.get("current_agent"))
            self.called(Reply(model=self._model), finished=False)
        self.paused, self._settled = bool(stored.get("interruptions")), len(self.steps)

    def _meet(self, agent: object) -> None:
        if agent is None:
            return
        fields = fields_of(agent)
        self.system = text(fields.get("instructions")) or None  # A function is not run again.
        self._model = text(fields.get("model")) or text(dig(fields, "model", "model")) or None
        self.tools = read_tools([_definition(tool) for tool in items(fields.get("tools"))])

    def _reply(self, draft: Draft, output: Sequence[object]) -> Reply:
        # Another API's reply has its id and model here, and its reasoning is called a summary.
        source = fields_of(fields_of(output[0]).get("provider_data") if output else None)
        reply = draft.reply(text(source.get("model")) or self._model)
        if reply.id not in (None, _NO_ID):
            return reply
        kind = kind_given_by(reply.model) if reply.reasoning else reply.reasoning_kind
        return reply._replace(id=text(source.get("response_id")) or None, reasoning_kind=kind)


def _run_on(error: object) -> Any:
    return fields_of(error).get("run_data") if is_a(error, Exception) else None


def _draft_of(response: Any) -> Draft:
    draft, usage = Draft(), response.usage  # Its counts start at 0, so that says nothing.
    read_content(response.output, draft)
    draft.describe(reply_id=response.response_id)
    thought = dig(fields_of(usage), "output_tokens_details", "reasoning_tokens")
    draft.count_tokens(usage.input_tokens or None, usage.output_tokens or None, thought or None)
    return draft


def _definition(tool: object) -> dict[str, object]:
    fields = fields_of(tool)
    return {
        "name": fields.get("name") or getattr(tool, "name", None),  # A hosted tool's is a property.
        "description": fields.get("description"),
        "parameters": fields.get("params_json_schema"),
    }
