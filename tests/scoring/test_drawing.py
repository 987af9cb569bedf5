import random
import tracemalloc
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from oodguard._core.batches import size_of
from oodguard._scoring.conformal.drawing import draw, uniform
from oodguard._trace.records import Trace


def _call(number, size, session=None):
    return Trace(prompt=f"q{number}", reasoning=f"{number:>{size}}", session=session)


@given(st.lists(st.none() | st.integers(0, 30), max_size=120), st.integers(1, 150))
def test_small_calls_are_drawn_by_their_number_alone(sessions, size):
    calls = [_call(n, 1, s and str(s)) for n, s in enumerate(sessions)]
    drawn = draw(iter(calls), size, 100)
    assert drawn.traces == uniform(calls, size)
    assert bool(drawn.notes) == (len(calls) > size)


@pytest.mark.parametrize("seed", range(5))
def test_large_calls_are_drawn_by_whole_sessions_within_the_bound(seed):
    rng = random.Random(seed)
    calls = [_call(n, rng.randrange(4_000), f"s{rng.randrange(400)}") for n in range(3_000)]
    drawn = draw(iter(calls), 20_000, 1)
    assert 0.9e6 < sum(map(size_of, drawn.traces)) <= 1e6
    whole, taken = (Counter(call.session for call in each) for each in (calls, drawn.traces))
    assert all(whole[name] == count for name, count in taken.items())
    assert f"{len(drawn.traces)} of 3,000" in drawn.notes[0]
    assert "baseline.max_megabytes" in drawn.notes[0]
    rng.shuffle(calls)
    assert {call.session for call in draw(calls, 20_000, 1).traces} == set(taken)
    assert draw(drawn.traces, 20_000, 1).traces == drawn.traces


def test_a_long_session_is_as_likely_to_be_drawn_as_a_short_one():
    drawn = Counter()
    for log in range(40):
        lengths = {f"{log} {n}": 1 if n % 2 else 20 for n in range(60)}
        names = [name for name, length in lengths.items() for _ in range(length)]
        kept = draw([_call(n, 4_000, name) for n, name in enumerate(names)], 20_000, 1).traces
        drawn.update(lengths[name] for name in {call.session for call in kept})
    assert binomtest(drawn[20], drawn.total()).pvalue > 0.01


def test_one_endless_session_of_large_calls_is_drawn_from_all_over():
    kept = draw((_call(n, 20_000, "same") for n in range(2_000)), 20_000, 1).traces
    assert len({int(call.prompt[1:]) // 100 for call in kept}) >= 5


@pytest.mark.parametrize("field", ["system", "context", "history", "passages"])
def test_a_repeated_text_is_counted_and_held_once(field):
    def calls():
        for number in range(500):
            text = " ".join(["Be kind."] * 10_000)  # A new object each time, as in a parsed file.
            value = {"history": [{"role": "user", "content": text}], "passages": [text]}
            fields = {"prompt": f"q{number}", "session": f"s{number // 40}"}
            yield Trace.from_dict(fields | {field: value.get(field, text)})

    tracemalloc.start()
    drawn = draw(calls(), 20_000, 1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (len(drawn.traces), drawn.notes) == (500, ())
    assert peak < 2e6


def test_calls_that_each_pass_the_bound_still_make_a_baseline():
    assert len(draw((_call(n, 20_000) for n in range(100)), 20_000, 0.01).traces) == 40
