"""A JSON value keeps its type, and one that was never null does not become so."""

import pytest

from tests.promises.surface import given_types, pinned_types, retyped


@pytest.mark.slow
@pytest.mark.xdist_group("tour")
def test_no_value_has_a_type_that_it_did_not_have(tour):
    """If the last release could give that null too, and the tour missed it, add it by hand."""
    assert sorted(retyped(given_types(tour), pinned_types())) == []


@pytest.mark.parametrize(
    ("pinned", "given", "allowed"),
    [
        ("number", "integer", True),
        ("integer", "number", False),
        ("integer", "boolean", False),
        ("string", "null", False),
    ],
)
def test_only_a_whole_number_may_stand_for_another_type(pinned, given, allowed):
    assert bool(retyped({("score", ".a", given)}, {("score", ".a", pinned)})) != allowed
