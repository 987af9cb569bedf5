"""Amazon Bedrock's Converse API. Its replies do not name the model."""

from oodguard._trace.payloads.draft import Draft
from oodguard._trace.payloads.fields import Fields, dig, fields_of, first, total
from oodguard._trace.payloads.messages import read_content

_STREAM_ERRORS = (
    "internalServerException",
    "modelStreamErrorException",
    "serviceUnavailableException",
    "throttlingException",
    "validationException",
)


def read(fields: Fields, draft: Draft) -> bool:
    if (event := fields.get("contentBlockDelta")) is not None:
        _read_delta(fields_of(event), draft)
    elif (content := dig(fields, "output", "message", "content")) is not None:
        read_content(content, draft)
        draft.describe(
            finish=fields.get("stopReason"), reply_id=dig(fields, "ResponseMetadata", "RequestId")
        )
        _read_usage(fields_of(fields.get("usage")), draft)
    elif (name := dig(fields, "contentBlockStart", "start", "toolUse", "name")) is not None:
        draft.add_call(name, None, dig(fields, "contentBlockStart", "contentBlockIndex"))
    elif first(fields, "messageStart", "contentBlockStart", "contentBlockStop") is not None:
        draft.end_block()
    elif (finish := dig(fields, "messageStop", "stopReason")) is not None:
        draft.describe(finish=finish)
    elif dig(fields, "metadata", "usage", "inputTokens") is not None:
        _read_usage(fields_of(dig(fields, "metadata", "usage")), draft)
    elif first(fields, *_STREAM_ERRORS) is not None:
        draft.failed = True
    else:
        return False
    return True


def _read_delta(event: Fields, draft: Draft) -> None:
    delta = fields_of(event.get("delta"))
    read_content([delta], draft, with_calls=False)
    draft.add_arguments(event.get("contentBlockIndex"), dig(delta, "toolUse", "input"))


def _read_usage(usage: Fields, draft: Draft) -> None:
    cached = usage.get("cacheReadInputTokens"), usage.get("cacheWriteInputTokens")
    draft.count_tokens(total(usage.get("inputTokens"), *cached), usage.get("outputTokens"))
