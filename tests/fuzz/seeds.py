"""Valid input of each shape, for the fuzzer to start from."""

import json

from tests.connectors.formats.samples import MESSAGES, RESPONSE

_ROW = {"id": 1, "time": "2026-03-01T12:00:00Z", "prompt": "2 + 2?", "answer": "4", "tags": ["a:b"]}
_CALL = {"name": "add", "arguments": '{"a": 2}'}
_STAMP = {"id": "t1", "time": "2026-03-01T12:00:00+00:00"}

FILES = [
    f"{json.dumps(_ROW)}\n# a remark\n{json.dumps(_ROW)}\n",
    'Calls\n\ndate;time;question;answer;correct\n13/02/2026;14:30;"a ""b""\nc";4;yes\nTotal;;;;1\n',
    "prompt\toutput\tinput_tokens\tstatus\nWhy?\t<think>So.</think>No\t1,200\t500\n",
    json.dumps(
        {"meta": {}, "data": [_ROW, {"messages": MESSAGES, "response": RESPONSE}]}, indent=1
    ),
    json.dumps({"columns": ["prompt", "tool_calls"], "data": [["Why?", [{"function": _CALL}]]]}),
    json.dumps({"prompt": {"0": "Why?"}, "metadata": {"0": {"user": {"id": 7}}}}),
    f'messages,usage\n"{MESSAGES}","{{""prompt_tokens"": 3}}"\n',
]
TIMES = [
    "2026-01-31T14:30:00.5+01:00",
    "31/Jan/2026:14:30:00 +0000",
    "Sat Jan 31 2026 2:30 PM GMT+0100 (Central European Time)",
    "01/02/26 14:30 EST",
    "2026年1月31日 14:30 [Asia/Tokyo]",
    "1.7698698e12",
    "46 053,604",
    "20260131143000",
    "Sat, 31 Jan 2026 14:30:00 GMT",
]
REPLIES = [
    "Sure.\n<think>2 + 2, not `</think>`</think><thinking>.</thinking> <answer>4</answer>",
    "[THINK]So.[/THINK]4",
    "<|start|>a<|channel|>analysis<|message|>So.<|end|><|channel|>final<|message|>4<|return|>",
    '```json\n{"steps": ["a", 1], "Final answer": 4}\n```',
    "**Reasoning:** so.\n**Answer:** 4",
    "We add 2 and 2. So the final answer is $\\boxed{4}$. I hope it is correct.\n#### 4",
]
_DELTA = {"reasoning_details": [{"text": "So."}], "tool_calls": [{"index": 0, "function": _CALL}]}
_THOUGHT = {"type": "thinking", "thinking": "So."}
_PARTS = [{"text": "So.", "thought": True}, {"functionCall": {"name": "add", "args": {}}}]
_SUMMARY = {"type": "reasoning", "summary": [{"text": "So."}], "index": 0}
PAYLOADS = [
    f": wait\n\ndata: {json.dumps({'choices': [{'delta': _DELTA}]})}\n\ndata: [DONE]\n\n",
    [
        {"type": "message_start", "message": {"content": [], "usage": {"input_tokens": 3}}},
        {"type": "content_block_start", "index": 0, "content_block": _THOUGHT},
        {"type": "content_block_start", "index": 1, "content_block": {"type": "tool_use"} | _CALL},
        {"type": "content_block_delta", "index": 1, "delta": {"partial_json": "{}", "text": "4"}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
    ],
    [
        {"type": "response.output_item.added", "item": {"type": "function_call"} | _CALL},
        {"type": "response.output_text.delta", "delta": "4"},
        {"type": "response.completed", "response": {"output": [_SUMMARY], "status": "completed"}},
    ],
    {"candidates": [{"content": {"parts": _PARTS}}], "usageMetadata": {"thoughtsTokenCount": 2}},
    [
        {"contentBlockStart": {"start": {"toolUse": _CALL}, "contentBlockIndex": 0}},
        {"contentBlockDelta": {"delta": {"reasoningContent": {"text": "So."}}}},
        {"output": {"message": {"content": [{"text": "4"}]}}, "usage": {"inputTokens": 3}},
    ],
    '{"message": {"role": "assistant", "thinking": "So."}}\n{"done": true, "model": "m"}\n',
    {
        "generations": [
            [{"message": {"lc": 1, "id": ["AIMessage"], "kwargs": {"content": [_SUMMARY]}}}]
        ]
    },
    {"result": {"answer": 4, "steps": ["So."]}, "contents": [{"parts": _PARTS}], "system": "Be."},
    [["user", "Why?"], {"role": "assistant", "content": [_THOUGHT]}],
]
SPANS = [
    {
        "gen_ai.prompt.0.content": '[{"type": "text", "text": "Why?"}]',
        "gen_ai.completion.0.role": "thinking",
        "gen_ai.completion.1.tool_calls.0.name": "add",
        "gen_ai.response.finish_reasons": ["stop"],
    },
    {
        "openinference.span.kind": "LLM",
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.contents.0.message_content.text": "Why?",
        "llm.output_messages.0.message.content": "4",
        "output.value": json.dumps(RESPONSE),
    },
]
SPOOLED = [
    ["call", "a", {"id": "t1", "time": 1772366400 * 10**9, "prompt": "Why?", "reply": REPLIES[1]}],
    ["trace", "a", _STAMP | {"prompt": "Why?", "tags": {"a": "b"}, "tool_calls": [_CALL]}],
    ["verdict", None, _STAMP | {"trace_id": "t1", "correct": False}],
    ["drops", "a", _STAMP | {"reason": "spool_full", "count": 3}],
]
WORKING = [
    "17 * 23 = 381, and (4 + 2) / 3 = 2. 20% of $1,250.50 = 250.10. So it is 381.\t391",
    "\\frac{3}{4} \\times 2^3 = 6 and 1 1/2 hours × 60 = 90 minutes ≈ 1.5e2 = <<2*3=7>>7\t7",
    "-5 − (−3)² ÷ 0.5 = 12 km/h; 3 million x 2 = 6,000,000; \\sqrt{16} = 4 = 9 % 5\tI cannot help",
]
ANSWERS = [
    "The answer is $1,250.00.\t1250",
    "(B) Paris\tC",
    "\\boxed{\\frac{1}{2}}\t50%",
    "twenty-one apples\t2.1e1",
    "Yes, it is.\tfalse",
    "March 3rd, 2026\t03/03/2026",
    "-1 1/2, 3 million\t[1, 2]",
]
SECRETS = [
    "Bill 4242 4242 4242 4242 to ana@example.com, T-12, or call +1 415 555 0100.",
    f"password: hunter2222 Bearer {'aB3' * 12} sk-{'aB3' * 16} https://u:pw@example.com",
    "[redacted:card] GB82 WEST 1234 5698 7654 32 from 192.0.2.1, SSN 078-05-1120",
]
