"""The input and output files of OpenAI's Batch API."""

from collections.abc import Iterator, Mapping
from typing import Any

from oodguard._trace.payloads.build import make_trace
from oodguard._trace.payloads.fields import count, text
from oodguard._trace.payloads.reply import Reply, read_reply
from oodguard._trace.payloads.request import Request, read_request
from oodguard.connectors import Half
from oodguard_connectors._formats.logged import created, label, mapping


class OpenAIBatchFormat:
    """Each line is half of a call. The reader joins the halves on `custom_id`."""

    def recognises(self, record: Mapping[str, Any]) -> bool:
        return "custom_id" in record and (_is_input(record) or _is_output(record))

    def traces(self, record: Mapping[str, Any]) -> Iterator[Half]:
        key = label(record["custom_id"])
        if key is None:
            raise ValueError("the line has no custom_id, so it cannot be matched with its pair")
        if _is_input(record):
            if text(record["url"]).endswith(("/completions", "/responses")):
                trace = make_trace(read_request(mapping(record["body"])), Reply(), id=key)
                yield Half(key=key, side="request", trace=trace)
            return
        body = reply_body(record)
        if has_failed(record):
            reply = Reply(status="failed")
        elif "choices" in body or "output" in body:
            reply = read_reply(body)
        else:
            return  # Embeddings, moderations and images.
        trace = make_trace(Request(""), reply, id=key, time=created(reply))
        yield Half(key=key, side="reply", trace=trace)


def reply_body(line: Mapping[str, Any]) -> Mapping[str, Any]:
    return mapping(mapping(line.get("response")).get("body"))


def has_failed(line: Mapping[str, Any]) -> bool:
    status = count(mapping(line.get("response")).get("status_code"))
    return bool(line.get("error")) or (status or 200) >= 400


def _is_input(record: Mapping[str, Any]) -> bool:
    return "url" in record and bool(mapping(record.get("body")))


def _is_output(record: Mapping[str, Any]) -> bool:
    if "status_code" in mapping(record.get("response")):
        return True
    return text(record.get("id")).startswith("batch_req_") and bool(record.get("error"))
