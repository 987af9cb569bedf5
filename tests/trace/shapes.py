"""Generators of payloads that are nearly right, which is where parsers break."""

import copy

from hypothesis import strategies as st

_ODD = [None, True, -1, 10**400, float("nan"), "", "text", "user", "{", [], [None], [[]], {}]
_ODD += [["a", "b"], {"type": []}, {"text": 1}, [{"type": "text"}], [{"index": {}}]]


def _places(value):
    if isinstance(value, (dict, list)):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


@st.composite
def damaged(draw, value):
    """A copy in which a few values are of another type, or come from another place."""
    value = copy.deepcopy(value)
    places = list(_places(value))
    for _ in range(draw(st.integers(1, 6))):
        parent, key = places[draw(st.integers(0, len(places) - 1))]
        other, other_key = places[draw(st.integers(0, len(places) - 1))]
        choices = [*_ODD, other[other_key]]
        parent[key] = copy.deepcopy(choices[draw(st.integers(0, len(choices) - 1))])
    return value
