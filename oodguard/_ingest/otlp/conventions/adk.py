"""Google's Agent Development Kit. Its newer spans and logs are in GenAI's convention."""

from oodguard._ingest.otlp.conventions.convention import Convention, inside

_OWN = "gcp.vertex.agent."

ADK = Convention(
    name="Google ADK",
    kind=(lambda attributes: "tool" if f"{_OWN}tool_call_args" in attributes else None,),
    request=(f"{_OWN}llm_request",),
    reply=(f"{_OWN}llm_response",),
    input=(f"{_OWN}tool_call_args",),
    output=(f"{_OWN}tool_response",),
    model=(inside(f"{_OWN}llm_request", "model"),),
    session=(f"{_OWN}session_id",),
    user=(f"{_OWN}user_id",),
)
