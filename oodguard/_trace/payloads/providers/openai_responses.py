"""OpenAI's Responses API."""

from oodguard._trace.payloads.draft import Draft
from oodguard._trace.payloads.fields import Fields, dig, fields_of, first, is_list, items, text
from oodguard._trace.payloads.logprobs import LogProbs
from oodguard._trace.payloads.messages import read_content
from oodguard._trace.payloads.providers.openai_chat import with_reasoning

_UNFINISHED = ("in_progress", "queued")


def read(fields: Fields, draft: Draft) -> bool:
    kind = text(fields.get("type"))
    if kind.startswith("response."):
        _read_event(kind.removeprefix("response."), fields, draft)
    elif text(fields.get("object")) == "response" or _has_output_items(fields):
        _read_response(fields, draft)
    else:
        return False
    return True


def _has_output_items(fields: Fields) -> bool:
    output = fields.get("output")
    return is_list(output) and any(text(fields_of(item).get("type")) for item in output[:1])


def _read_response(response: Fields, draft: Draft) -> None:
    if output := items(response.get("output")):
        draft.clear_content()  # A stream's closing event repeats all that came before.
        read_content(output, draft)
        draft.logprobs = _logprobs_in(output) or draft.logprobs
    status = text(response.get("status"))
    finish = dig(response, "incomplete_details", "reason") or status
    draft.failed |= status == "failed"
    draft.unread |= status == "queued"  # In the background: no answer yet is no empty answer.
    draft.describe(
        model=response.get("model"),
        finish=None if status in _UNFINISHED else finish,
        reply_id=response.get("id"),
        created=response.get("created_at"),
    )
    usage = fields_of(response.get("usage"))
    given, produced = usage.get("input_tokens"), usage.get("output_tokens")
    reasoning = dig(usage, "output_tokens_details", "reasoning_tokens")
    draft.count_tokens(given, with_reasoning(usage, given, produced, reasoning), reasoning)
    draft.add_cost(usage.get("cost"))


def _logprobs_in(output: object) -> LogProbs:
    found = LogProbs()
    for item in map(fields_of, items(output)):
        if text(item.get("phase")) != "commentary":
            for part in items(item.get("content")):
                found.add(fields_of(part).get("logprobs"))
    return found


def _read_event(kind: str, event: Fields, draft: Draft) -> None:
    match kind:
        case "output_text.delta" | "refusal.delta" if not draft.in_commentary:
            draft.answer.add(event.get("delta"))
            draft.logprobs.add(event.get("logprobs"))
        case "reasoning_text.delta" | "reasoning.delta":
            draft.reasoning.add(event.get("delta"))
        case "reasoning_summary_text.delta":
            draft.summary.add(event.get("delta"))
        case "function_call_arguments.delta" | "custom_tool_call_input.delta":
            draft.add_arguments(event.get("output_index"), event.get("delta"))
        case "content_part.added" | "reasoning_summary_part.added":
            draft.end_block()
        case "output_item.added":
            _start_item(fields_of(event.get("item")), event.get("output_index"), draft)
        case _ if (response := event.get("response")) is not None:
            _read_response(fields_of(response), draft)


def _start_item(item: Fields, index: object, draft: Draft) -> None:
    kind = text(item.get("type"))
    draft.end_block()
    draft.reasoned |= kind == "reasoning"
    draft.in_commentary = text(item.get("phase")) == "commentary"
    if kind in ("function_call", "custom_tool_call"):
        draft.add_call(item.get("name"), first(item, "arguments", "input"), index)
