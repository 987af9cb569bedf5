"""LlamaIndex: the responses of its models and its query and chat engines, and an agent's events."""

from collections.abc import Sequence
from typing import Any

from oodguard._trace.history import as_sent
from oodguard._trace.payloads.draft import Draft, Reply
from oodguard._trace.payloads.fields import as_json, fields_of, first, items, text
from oodguard._trace.payloads.frameworks.steps import Reader, class_of
from oodguard._trace.payloads.passages import read_passages
from oodguard._trace.payloads.reply import read_provided
from oodguard._trace.payloads.returned import read_returned

_OF_A_MODEL = ("ChatResponse", "CompletionResponse", "AgentStream")
_OF_AN_ENGINE = ("Response", "PydanticResponse", "AgentChatResponse", "StreamingAgentChatResponse")


class LlamaIndex(Reader):
    """Each chunk of its streams holds all that has been said, beside the provider's own chunk."""

    _raw: Draft | None = None
    _latest: Any = None
    _asked = False

    @staticmethod
    def knows(value: object) -> bool:
        if (name := class_of(value, "llama_index")) == "ChatMessage":
            return text(fields_of(value).get("role")) == "assistant"
        return name in (*_OF_A_MODEL, *_OF_AN_ENGINE, "AgentInput", "AgentOutput")

    def add(self, value: Any) -> None:
        name, fields = class_of(value, "llama_index"), fields_of(value)
        if name in _OF_AN_ENGINE:
            self.passages = read_passages(value.source_nodes)
            self.reply = read_returned(value.response or fields.get("unformatted_response") or "")
            self.complete, self.error = bool(value.response), fields.get("exception")
        elif name == "AgentInput":
            self.start(map(_message, value.input))
            self._raw, self._latest, self._asked = None, None, True
        elif name == "AgentOutput":
            self._add_output(value)
        else:
            self._add_raw(fields.get("raw"))
            self._latest = first(fields, "message", "text", "response") or value

    def close(self) -> None:
        if self._asked:
            self.called(self._reply(self._latest), finished=False)
        elif self._latest is not None:
            self.reply = self._reply(self._latest)

    def _add_raw(self, raw: object) -> None:
        self._raw = self._raw or Draft()
        read_provided(fields_of(raw), self._raw)

    def _add_output(self, output: Any) -> None:
        if not self._asked:
            # A run's result, which has its last call alone, and the uses of tools before that.
            uses = [each for each in output.tool_calls if hasattr(each, "tool_output")]
            asked = as_sent(self.request.history, self.request.prompt)
            self.start([*asked, *(message for use in uses for message in _use(use))])
        if self._latest is None:
            self._add_raw(output.raw)
        self.called(self._reply(output.response))
        self._raw, self._latest, self._asked = None, None, False

    def _reply(self, said: object) -> Reply:
        raw, draft = (self._raw or Draft()).reply(), Draft()
        draft.answer.add(said)
        for block in items(fields_of(said).get("blocks")):
            draft.end_block()
            draft.answer.add(fields_of(block).get("text"))
            if block.block_type == "thinking":
                draft.reasoning.add(block.content)
        for call in _calls(said):
            draft.add_call(call["name"], call["arguments"])
        draft.describe(model=raw.model, finish=raw.finish_reason)
        own = draft.reply()
        if own.reasoning and own.reasoning != raw.reasoning:
            raw = raw._replace(reasoning=own.reasoning, reasoning_kind=own.reasoning_kind)
        return raw._replace(answer=own.answer, tool_calls=own.tool_calls or raw.tool_calls)


def _calls(message: object) -> list[dict[str, Any]]:
    return [
        {"id": each.tool_call_id, "name": each.tool_name, "arguments": as_json(each.tool_kwargs)}
        for each in items(fields_of(message).get("blocks"))
        if each.block_type == "tool_call"
    ]


def _message(message: Any) -> dict[str, Any]:
    extra = message.additional_kwargs
    return {
        "role": text(message.role),
        "content": message.content,
        "tool_calls": _calls(message) or extra.get("tool_calls"),
        "tool_call_id": extra.get("tool_call_id"),
    }


def _use(use: Any) -> Sequence[dict[str, Any]]:
    call = {"id": use.tool_id, "name": use.tool_name, "arguments": as_json(use.tool_kwargs)}
    result = {"content": use.tool_output.content, "is_error": use.tool_output.is_error}
    result |= {"role": "tool", "tool_call_id": use.tool_id}
    return {"role": "assistant", "tool_calls": [call]}, result
