"""The same call, as each tool would record it."""

import json
from datetime import UTC, datetime

TIME = datetime(2026, 3, 1, 12, tzinfo=UTC)
SECONDS = int(TIME.timestamp())
MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "2 + 2?"}]
REQUEST = {"model": "m", "messages": MESSAGES}
MESSAGE = {"role": "assistant", "reasoning_content": "Add.", "content": "4"}
RESPONSE = {
    "id": "chatcmpl-1",
    "created": SECONDS,
    "model": "m",
    "choices": [{"index": 0, "message": MESSAGE, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 3, "completion_tokens": 9},
}

BATCH_INPUT = {"custom_id": "q1", "method": "POST", "url": "/v1/chat/completions", "body": REQUEST}
BATCH_OUTPUT = {
    "id": "batch_req_1",
    "custom_id": "q1",
    "response": {"status_code": 200, "body": RESPONSE},
    "error": None,
}
BEDROCK = {
    "schemaType": "ModelInvocationLog",
    "timestamp": "2026-03-01T12:00:00Z",
    "requestId": "r1",
    "operation": "InvokeModel",
    "modelId": "m",
    "requestMetadata": {"session_id": "s1", "user_id": "u1"},
    "input": {"inputBodyJson": REQUEST, "inputTokenCount": 3},
    "output": {"outputBodyJson": RESPONSE | {"usage": None}, "outputTokenCount": 9},
}
LITELLM = {
    "id": "chatcmpl-1",
    "trace_id": "t1",
    "call_type": "acompletion",
    "status": "success",
    "startTime": float(SECONDS),
    "model": "m",
    "messages": MESSAGES,
    "response": RESPONSE,
    "cache_hit": None,
    "session_id": "s1",
    "end_user": "u1",
    "metadata": {},
}
LANGFUSE = {
    "id": "o1",
    "traceId": "t1",
    "type": "GENERATION",
    "startTime": "2026-03-01T12:00:00.000Z",
    "model": "m",
    "level": "DEFAULT",
    "input": json.dumps(MESSAGES),
    "output": json.dumps(MESSAGE),
    "usageDetails": {"input": 1, "input_cached_tokens": 2, "output": 2, "output_reasoning": 7},
    "sessionId": "s1",
    "userId": "u1",
}
LANGSMITH = {
    "id": "r1",
    "trace_id": "t1",
    "session_id": "the-project",
    "run_type": "llm",
    "start_time": "2026-03-01T12:00:00",
    "inputs": REQUEST,
    "outputs": RESPONSE,
    "error": None,
    "extra": {"metadata": {"thread_id": "s1", "user_id": "u1"}},
}


def parts(role, **contents):
    return {
        "role": role,
        "parts": [{"type": kind, "content": text} for kind, text in contents.items()],
    }


GENAI = {
    "gen_ai.operation.name": "chat",
    "gen_ai.response.model": "m",
    "gen_ai.system_instructions": json.dumps(parts("system", text="Be brief.")["parts"]),
    "gen_ai.input.messages": json.dumps([parts("user", text="2 + 2?")]),
    "gen_ai.output.messages": json.dumps([parts("assistant", reasoning="Add.", text="4")]),
    "gen_ai.usage.input_tokens": 3,
    "gen_ai.usage.output_tokens": 9,
    "gen_ai.conversation.id": "s1",
    "user.id": "u1",
}


def any_value(value):
    if isinstance(value, dict):
        pairs = [{"key": key, "value": any_value(each)} for key, each in value.items()]
        return {"kvlistValue": {"values": pairs}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [any_value(each) for each in value]}}
    return {"intValue" if isinstance(value, int) else "stringValue": str(value)}


def span(attributes, **fields):
    return {
        "traceId": "AB" * 16,
        "spanId": "CD" * 8,
        "startTimeUnixNano": str(SECONDS * 10**9),
        "attributes": any_value(attributes)["kvlistValue"]["values"],
        **fields,
    }


def export(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


# The records of one call, by the name of the format's entry point.
RECORDS = {
    "bedrock": [BEDROCK],
    "langfuse": [LANGFUSE],
    "langsmith": [LANGSMITH],
    "litellm": [LITELLM],
    "openai-batch": [BATCH_OUTPUT, BATCH_INPUT],
    "otlp": [export(span(GENAI))],
    "recording": [{"request": REQUEST, "response": RESPONSE}],
}
