"""The recordings of real traffic, and what is expected of each."""

import json

import pytest

from oodguard._trace.payloads.wire import events_in
from tests.conftest import SHARED, shared_path


def names(*prefixes):
    """For `parametrize`. Without the shared data there is one case, and it is skipped."""
    found = sorted(path.stem for path in (SHARED / "payloads").glob("*_*.json"))
    chosen = [name for name in found if name.startswith(prefixes or "")]
    return chosen or [pytest.param("", marks=pytest.mark.skip("needs ../shared/payloads"))]


def recording(name):
    return json.loads(shared_path(f"payloads/{name}.json").read_text(encoding="utf-8"))


def chunks(name):
    """The events of a streamed recording, or None for a plain one."""
    record = recording(name)
    body = record.get("response_sse") or record.get("response_ndjson")
    return list(events_in(body)) if body else record.get("response_events")


def assert_as_expected(name, found):
    """`found` is a `Reply` or a `Trace`."""
    expected = recording("expected")[f"{name}.json"]
    actual = {
        "prompt": getattr(found, "prompt", expected["prompt"]) or None,
        "reasoning_start": found.reasoning and found.reasoning[:60],
        "reasoning_length": found.reasoning and len(found.reasoning),
        "answer_start": found.answer[:60],
        "answer_length": len(found.answer),
        "model": found.model,
        "reasoning_tokens": found.reasoning_tokens,
        "reasoning_kind": found.reasoning_kind,
        "finish_reason": found.finish_reason,
    }
    assert actual == {field: expected[field] for field in actual}
