"""The tool calls of Vercel's AI SDK, which its tracers record in place of a reply."""

from oodguard._trace.payloads.draft import Draft
from oodguard._trace.payloads.fields import Fields, first
from oodguard._trace.payloads.messages import read_call


def read(fields: Fields, draft: Draft) -> bool:
    is_call = fields.get("toolCallId") is not None and fields.get("toolName") is not None
    if not is_call or fields.get("type") is not None or first(fields, "result", "output"):
        return False
    read_call(fields, None, draft)
    return True
