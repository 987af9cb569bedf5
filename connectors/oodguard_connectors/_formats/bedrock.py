"""Amazon Bedrock's model invocation log, from S3 or CloudWatch."""

from collections.abc import Iterator, Mapping
from typing import Any

from oodguard import Trace
from oodguard.connectors import LoggedCall, from_json
from oodguard_connectors._formats.reading import first, items, mapping, text

_NOT_GENERATING = ("embed", "rerank", "image-generator", "stability.", "nova-canvas", "nova-reel")


class BedrockFormat:
    def recognises(self, record: Mapping[str, Any]) -> bool:
        return record.get("schemaType") == "ModelInvocationLog"

    def traces(self, record: Mapping[str, Any]) -> Iterator[Trace]:
        if any(mark in text(record.get("modelId")) for mark in _NOT_GENERATING):
            return
        sent, returned = _side(record, "input"), _side(record, "output")
        body = from_json(returned.get("outputBodyJson"))
        reply = [*map(_as_message, items(body))] or _as_message(body)
        labels = mapping(record.get("requestMetadata"))
        yield LoggedCall(
            request=sent.get("inputBodyJson"),
            reply=reply,
            no_prompt_hint="Its body is in the file on S3 that the record names."
            if sent.get("inputBodyS3Path")
            else "Turn on text data delivery in Bedrock's settings for invocation logging.",
            id=record.get("requestId"),
            time=record.get("timestamp"),
            model=record.get("modelId"),
            failed=bool(record.get("errorCode")),
            usage={
                "input_tokens": sent.get("inputTokenCount"),
                "output_tokens": returned.get("outputTokenCount"),
            },
            session=first(labels, "session_id", "sessionId"),
            user=first(labels, "user_id", "userId"),
        ).trace()


def _side(record: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    """A table may give each member a column, such as `input.inputBodyJson`."""
    columns = (each for each in record if text(each).startswith(f"{name}."))
    return mapping(record.get(name)) or {c.removeprefix(f"{name}."): record[c] for c in columns}


def _as_message(body: object) -> object:
    """`InvokeModel` passes on each model's own spelling: here Titan's, Llama's and Mistral's."""
    fields = mapping(body)
    listed = mapping(next(iter(items(first(fields, "results", "outputs"))), None))
    said = (
        first(listed, "outputText", "text") if listed else first(fields, "outputText", "generation")
    )
    if not isinstance(said, str):
        return body
    finish = first(listed or fields, "completionReason", "stop_reason")
    return {"choices": [{"text": said, "finish_reason": finish}]}
