"""The input and output files of OpenAI's Batch API."""

from collections.abc import Iterator, Mapping
from typing import Any

from oodguard.connectors import Half, LoggedCall
from oodguard_connectors._formats.reading import first, mapping, text

_REPLIES = ("choices", "output")


class OpenAIBatchFormat:
    """Each line is half of a call. The reader joins the halves on `custom_id`."""

    def recognises(self, record: Mapping[str, Any]) -> bool:
        return "custom_id" in record and (_is_input(record) or _is_output(record))

    def traces(self, record: Mapping[str, Any]) -> Iterator[Half]:
        key = str(record["custom_id"]).strip()
        if key in ("", "null") or not isinstance(record["custom_id"], str | int):
            raise ValueError("the line has no custom_id, so it cannot be matched with its pair")
        if _is_input(record):
            if text(record["url"]).endswith(("/completions", "/responses")):
                # Not the body itself if it asks nothing: that would be taken for a prompt of data.
                body = mapping(record["body"])
                request = body if first(body, "messages", "input", "prompt") else None
                hint = "A batch's input file has the whole request under 'body'."
                call = LoggedCall(request=request, id=key, no_prompt_hint=hint)
                yield Half(key=key, side="request", trace=call.trace())
            return
        body, failed = reply_body(record), has_failed(record)
        if failed or body.keys() & _REPLIES:  # Not embeddings or images.
            if not (failed or body.get("error") or isinstance(first(body, *_REPLIES), list)):
                raise ValueError("its 'choices' or 'output' is not a list")
            call = LoggedCall(reply=None if failed else body, id=key, failed=failed)
            yield Half(key=key, side="reply", trace=call.trace())


def reply_body(line: Mapping[str, Any]) -> Mapping[str, Any]:
    return mapping(mapping(line.get("response")).get("body"))


def has_failed(line: Mapping[str, Any]) -> bool:
    status = str(mapping(line.get("response")).get("status_code"))
    return bool(line.get("error")) or status.startswith(("4", "5"))


def _is_input(record: Mapping[str, Any]) -> bool:
    return "url" in record and bool(mapping(record.get("body")))


def _is_output(record: Mapping[str, Any]) -> bool:
    if "status_code" in mapping(record.get("response")):
        return True
    return text(record.get("id")).startswith("batch_req_") and bool(record.get("error"))
