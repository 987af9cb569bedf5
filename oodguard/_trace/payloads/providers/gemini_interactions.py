"""Gemini's Interactions API, whose reply is a list of steps. Its beta called them `outputs`."""

from collections.abc import Sequence

from oodguard._trace.payloads.draft import Draft
from oodguard._trace.payloads.fields import Fields, dig, fields_of, first, items, text, total
from oodguard._trace.payloads.messages import read_content

_UNFINISHED = ("in_progress", "queued")
_INPUTS = ("user_input", "function_result")
_OWN_STEPS = ("thought", "model_output", "function_call", *_INPUTS)


def read(fields: Fields, draft: Draft) -> bool:
    subject, _, event = text(fields.get("event_type")).partition(".")
    if subject == "interaction":
        # A change of status is stated on the event itself.
        _read_interaction(fields_of(fields.get("interaction") or fields), draft)
    elif subject in ("step", "content") and event:
        _read_step_event(fields, draft)
    elif fields.get("status") is not None and _is_interaction(fields):
        _read_interaction(fields, draft)
    else:
        return False
    return True


def _is_interaction(fields: Fields) -> bool:
    return (
        text(fields.get("object")) == "interaction"
        or dig(fields, "usage", "total_input_tokens") is not None
        or any(_type_of(step) in _OWN_STEPS for step in _steps(fields))
    )


def _steps(interaction: Fields) -> Sequence[object]:
    return items(first(interaction, "steps", "outputs"))


def _type_of(step: object) -> str:
    return text(fields_of(step).get("type"))


def _read_interaction(interaction: Fields, draft: Draft) -> None:
    # One that is fetched again starts with what it was asked.
    steps = _steps(interaction)
    start = max((at + 1 for at, step in enumerate(steps) if _type_of(step) in _INPUTS), default=0)
    if steps[start:]:
        draft.clear_content()  # A stream's closing event may repeat all that came before.
        read_content(steps[start:], draft)
    status = text(interaction.get("status"))
    draft.failed |= status == "failed"
    draft.describe(
        model=interaction.get("model") or interaction.get("agent"),
        finish=None if status in _UNFINISHED else status,
        reply_id=interaction.get("id"),
        created=interaction.get("created"),
    )
    _read_usage(fields_of(interaction.get("usage")), draft)


def _read_step_event(event: Fields, draft: Draft) -> None:
    index = event.get("index")
    if (started := first(event, "step", "content")) is not None:
        draft.end_block()
        if _type_of(started) == "function_call":
            step = fields_of(started)
            draft.add_call(step.get("name"), step.get("arguments") or None, index)
        else:
            read_content([started], draft)
    delta = fields_of(event.get("delta"))
    match text(delta.get("type")):
        case "thought_summary":
            draft.summary.add(dig(delta, "content", "text"))
        case "arguments_delta":
            draft.add_arguments(index, delta.get("arguments"))
        case kind if kind:
            read_content([delta], draft)
    _read_usage(fields_of(event.get("usage") or dig(event, "metadata", "total_usage")), draft)


def _read_usage(usage: Fields, draft: Draft) -> None:
    thoughts = usage.get("total_thought_tokens")
    draft.count_tokens(
        total(usage.get("total_input_tokens"), usage.get("total_tool_use_tokens")),
        total(usage.get("total_output_tokens"), thoughts),
        thoughts,
    )
