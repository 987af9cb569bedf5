"""In log odds for each spread of a sign. Written by `python -m benchmarks.suspicion --fit`."""

WEIGHTS = {
    "lengthy_prompt": 0.25,
    "lengthy_reasoning": 0.24,
    "lengthy_answer": 0.23,
    "doubt": 0.27,
    "unused_givens": 0.25,
    "unconcluded": 0.25,
    "long_decimals": 0.23,
    "rare_answer": 0.25,
    "unsure_tokens": 0.25,
    "unlikely_token": 0.25,
    "weak_support": 1.15,
    "weak_passages": 0.3,
    "many_tool_calls": 0.24,
    "many_tool_errors": 0.25,
}
