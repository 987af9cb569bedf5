"""pydantic-ai: a run's result, the error that ends it, or its events."""

from collections.abc import Iterator, Sequence
from typing import Any

from oodguard._trace.payloads.draft import Draft, Reply
from oodguard._trace.payloads.fields import as_json, dig, fields_of, is_a, items, text
from oodguard._trace.payloads.frameworks.steps import Reader, class_of

_RUNS = ("AgentRunResult", "AgentRun", "StreamedRunResult", "StreamedRunResultSync")
_MEDIA = {"ImageUrl": "[image]", "AudioUrl": "[audio]", "VideoUrl": "[video]"}


class PydanticAI(Reader):
    _draft: Draft | None = None
    """The reply whose events are arriving."""
    _latest: Any = None
    """A response that came by itself. The next may be the same one, grown."""
    _settled = 0
    """How many steps came from results. The rest are from events, which a result repeats."""

    @staticmethod
    def knows(value: object) -> bool:
        name = class_of(value, "pydantic_ai")
        is_named = name in (*_RUNS, "ModelRequest", "ModelResponse") or name.endswith("Event")
        return is_named or bool(name and _conversation_on(value))

    def add(self, value: Any) -> None:
        name = class_of(value, "pydantic_ai")
        if name == "AgentRunResultEvent":
            self.add(value.result)
        elif name in _RUNS:
            messages = value.all_messages()
            self._read(messages, len(messages) - len(value.new_messages()))
            self.error = fields_of(value).get("_node_error")
            if name.startswith("Streamed") and self.waiting:
                self._respond(value.response, finished=False)
        elif name == "ModelResponse":
            self._latest = value
        elif name == "ModelRequest":
            self._add_listed(value)
        elif conversation := _conversation_on(value):
            self._read(conversation.messages, conversation.new_message_index or 0)
        else:
            self._add_event(value)

    def close(self) -> None:
        self._end_draft(finished=False)
        if response := self._latest:
            self._latest = None
            self._respond(response, finished=_is_whole(response))

    def _add_listed(self, request: Any) -> None:
        """Of a list of messages, the calls since the user last spoke are this run's."""
        if not self._latest:
            self.start(())
        self.close()
        if any(part.part_kind == "user-prompt" for part in request.parts):
            del self.steps[self._settled :]
        self._ask(request)

    def _ask(self, request: Any) -> None:
        self.system = request.instructions or self.system
        for each in filter(None, map(_sent, request.parts)):
            self.hear(each)

    def _read(self, messages: Sequence[Any], first_new: int) -> None:
        del self.steps[self._settled :]
        self._draft = None
        self.start(())
        for at, message in enumerate(messages):
            if message.kind == "request":
                self._ask(message)
            elif at < first_new:
                self.transcript.add(_said(message.parts))
            else:
                self._respond(message, finished=_is_whole(message))
        self._settled = len(self.steps)

    def _respond(self, response: Any, *, finished: bool) -> None:
        self.called(_reply(response), [_said(response.parts)], finished=finished)

    def _add_event(self, event: Any) -> None:
        fields = fields_of(event)
        match text(fields.get("event_kind")):
            case "part_start":
                self._draft = self._draft or Draft()
                _add_part(event.part, event.index, self._draft)
            case "part_delta" if self._draft:
                delta = fields_of(event.delta)
                is_thought = delta.get("part_delta_kind") == "thinking"
                passage = self._draft.reasoning if is_thought else self._draft.answer
                passage.add(delta.get("content_delta"))
                self._draft.add_arguments(event.index, delta.get("args_delta"))
            case "function_tool_call":
                self._end_draft(finished=True)
                self.transcript.add(_said([event.part]))
            case "function_tool_result":
                self.hear(_sent(fields.get("part") or fields.get("result")))

    def _end_draft(self, *, finished: bool) -> None:
        if draft := self._draft:
            self._draft = None
            self.called(draft.reply(), finished=finished)


def _is_whole(response: object) -> bool:
    return fields_of(response).get("state") in (None, "complete")


def _conversation_on(error: object) -> Any:
    return getattr(error, "conversation", None) if is_a(error, Exception) else None


def _sent(part: Any) -> dict[str, Any] | None:
    """A request's part as a message. None for those that only keep the framework's own books."""
    kind, fields = part.part_kind, fields_of(part)
    if kind == "system-prompt":
        return {"role": "system", "content": part.content}
    if kind == "user-prompt":
        return {"role": "user", "content": _user_content(part.content)}
    if kind == "tool-return":
        content, failed = part.model_response_str(), fields.get("outcome") not in (None, "success")
    elif kind.startswith("retry-"):
        content, failed = part.model_response(), True
    else:
        return None
    if not (name := fields.get("tool_name")):
        return {"role": "user", "content": content}
    named = {"name": name, "tool_call_id": part.tool_call_id, "is_error": failed}
    return {"role": "tool", "content": content} | named


def _user_content(content: object) -> str:
    said = [text(each) or text(fields_of(each).get("content")) for each in items(content)]
    return text(content) or "\n\n".join(filter(None, said)) or " ".join(_marks(content))


def _marks(content: object) -> Iterator[str]:
    for each in items(content):
        if (name := class_of(each, "pydantic_ai")) != "CachePoint":
            kind = text(fields_of(each).get("media_type")).partition("/")[0]
            yield f"[{kind}]" if f"[{kind}]" in _MEDIA.values() else _MEDIA.get(name, "[file]")


def _said(parts: Sequence[Any]) -> dict[str, Any]:
    calls = [
        {"id": part.tool_call_id, "name": part.tool_name, "arguments": as_json(part.args)}
        for part in parts
        if part.part_kind == "tool-call"
    ]
    content = [part.content for part in parts if part.part_kind == "text"]
    return {"role": "assistant", "content": content, "tool_calls": calls}


def _reply(response: Any) -> Reply:
    draft, fields = Draft(), fields_of(response)
    for part in response.parts:
        _add_part(part, None, draft)
    draft.describe(
        model=response.model_name,
        finish=dig(fields, "provider_details", "finish_reason") or response.finish_reason,
        reply_id=response.provider_response_id,
    )
    usage = response.usage  # Its counts start at 0, so that says nothing.
    thought = usage.details.get("reasoning_tokens") or usage.details.get("thoughts_tokens")
    draft.count_tokens(usage.input_tokens or None, usage.output_tokens or None, thought)
    return draft.reply()


def _add_part(part: Any, index: int | None, draft: Draft) -> None:
    draft.end_block()
    match part.part_kind:
        case "text":
            draft.answer.add(part.content)
        case "thinking":
            draft.reasoned = True
            # The Responses API's reasoning items, whose text is a summary.
            draft.summarised |= text(part.id).startswith("rs_")
            draft.reasoning.add(part.content)
        case "tool-call":
            draft.add_call(part.tool_name, part.args, index)
        case "file":
            draft.unread = True
