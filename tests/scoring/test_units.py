import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from oodguard import Trace
from oodguard._scoring.conformal.units import duplicate_labels, split, unit_labels

TRACES = st.lists(
    st.builds(
        Trace,
        prompt=st.integers(0, 30).map(str),
        session=st.none() | st.integers(0, 12).map(str),
    ),
    min_size=10,
    max_size=80,
)


@given(TRACES, st.integers(0, 100))
def test_no_prompt_or_session_straddles_the_split(traces, seed):
    units = unit_labels(traces)
    assume(len(set(units)) > 3)
    parts = split(units, duplicate_labels(traces), np.random.default_rng(seed))
    fit, held = ([traces[row] for row in rows] for rows in (parts.fit, parts.calibration))
    assert not {trace.prompt for trace in fit} & {trace.prompt for trace in held}
    assert not {trace.session for trace in fit} & {trace.session for trace in held} - {None}
    assert {trace.prompt for trace in fit + held} == {trace.prompt for trace in traces}
    assert len({trace.prompt for trace in fit}) == len(fit)


def test_a_greeting_does_not_chain_sessions_together():
    traces = [Trace(prompt=p, session=str(n)) for n in range(50) for p in ("hi", f"question {n}")]
    assert len(set(unit_labels(traces))) == 50
