"""A web client gets the same response from a watched view, and the call is one right trace."""

import pytest

import oodguard
from tests.frameworks.model import ANSWER, TOKENS, Said
from tests.frameworks.sites import SITES
from tests.sdk.support import drops, only_trace

pytestmark = [pytest.mark.xdist_group("frameworks"), pytest.mark.usefixtures("django_settings")]


def untouched(value):
    return value


def unwatched(**options):
    return untouched


WAYS = {
    "watched": (untouched, oodguard.watch),
    "wrapped": (oodguard.wrap, unwatched),
    "both, with no prompt named": (oodguard.wrap, lambda **options: oodguard.watch),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("name", SITES)
def test_a_view(name, stream, way, model):
    expected = SITES[name](model, untouched, unwatched, stream)
    assert (expected[0], ANSWER[:9].encode() in expected[2]) == (200, True)
    model.start_again()
    assert SITES[name](model, *WAYS[way], stream) == expected
    trace = only_trace()
    assert ([Said.by(trace)], [trace.response_id]) == (model.calls, model.ids)
    assert (trace.status, trace.input_tokens, trace.output_tokens) == ("ok", *TOKENS)
    assert (trace.session, drops()) == (None if way == "wrapped" else "s1", {})
