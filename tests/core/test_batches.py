import copy
import json
from itertools import chain

from hypothesis import given
from hypothesis import strategies as st

from oodguard._core.batches import Pool, batches, size_of
from oodguard._trace.records import Trace

LONG = "Answer in plain words. " * 1_000


def _with_long_text() -> list[Trace]:
    call = {"name": "write", "arguments": LONG}
    messages = [
        {"role": "user", "content": LONG},
        {"role": "assistant", "content": "", "tool_calls": [call]},
    ]
    fields = [
        *({name: LONG} for name in ("prompt", "system", "context", "reasoning", "answer")),
        *({"history": [message]} for message in messages),
        {"passages": ["short", LONG]},
        {"tools": [{"name": "write", "description": LONG}]},
        {"tool_calls": [call]},
        {"tags": {"note": LONG}},
    ]
    return [Trace.from_dict({"prompt": "Hi"} | each) for each in fields]


def _copy(trace: Trace) -> Trace:
    return Trace.from_dict(json.loads(json.dumps(trace.to_dict())))


@given(st.lists(st.integers(0, 30)), st.integers(1, 5), st.integers(1, 20))
def test_batches_keep_every_row_and_only_the_last_of_one_passes_the_bound(sizes, rows, most):
    made = [*batches(sizes, rows, int, most)]
    assert [*chain(*made)] == sizes
    assert all(0 < len(each) <= rows and sum(each[:-1]) < most for each in made)
    assert all(len(each) == rows or sum(each) >= most for each in made[:-1])


def test_a_long_text_counts_wherever_it_stands():
    for trace in _with_long_text():
        pool = Pool()
        pool.add(trace)
        assert len(LONG) < size_of(trace) < 1.05 * len(LONG)
        assert len(LONG) < pool.size < 1.05 * len(LONG)


def test_a_pool_holds_a_repeated_text_once_and_changes_no_trace():
    pool, given_traces = Pool(), [t for t in _with_long_text() if not (t.tags or t.tool_calls)]
    assert [pool.add(_copy(trace)) for trace in given_traces * 3] == given_traces * 3
    assert pool.size < 1.3 * len(LONG)


def test_a_pool_tells_apart_messages_that_differ_only_in_a_mark():
    result = {"role": "tool", "content": "None"}
    marks = [{}, {"error": True}, {"error": False}, {"tool_calls": []}]
    trace = Trace.from_dict({"prompt": "Hi", "history": [result | each for each in marks]})
    assert Pool().add(copy.deepcopy(trace)) == trace
