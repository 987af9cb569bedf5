"""The guard's second opinion, in the process and through the real API."""

import asyncio

import pytest

import oodguard
from tests import seams
from tests.evals.targets.server import HANG, FakeModel, Fault
from tests.sdk.support import PATIENCE, drops, traces

ANSWERS = {"2 and 3?": "5", "2 and 4?": "7"}


@pytest.fixture
def model(home):
    with FakeModel() as server:
        home.mkdir(exist_ok=True)
        (home / "oodguard.toml").write_text(
            f'opinions.apps.default = "t"\n[targets.t]\nurl = "{server.url}"\nmodel = "m"'
        )
        yield server


def guarded(function=lambda question: ANSWERS[question], **options):
    options = {"fallback": lambda question: "Ask a person.", "timeout": PATIENCE} | options
    return oodguard.watch(second_opinion=True, **options)(function)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_doubtful_answer_is_recorded_and_the_fallback_answers(model, workspace, is_async):
    async def answer(question):
        return ANSWERS[question]

    ask = (lambda question: asyncio.run(guarded(answer)(question))) if is_async else guarded()
    assert [*map(ask, ANSWERS)] == ["5", "Ask a person."]
    last, (_, doubted, fallback) = oodguard.last_trace_id(), traces()
    assert (doubted.answer, fallback.answer, fallback.id) == ("7", "Ask a person.", last)
    assert fallback.tags == {"oodguard.guard": "fallback", "oodguard.second_opinion": "disagreed"}
    assert [seen.prompt for seen in model.requests] == [*ANSWERS]


@pytest.mark.parametrize(("fail_open", "given"), [(True, "7"), (False, "Ask a person.")])
@pytest.mark.parametrize("fault", [HANG, Fault(500)])
def test_with_no_opinion_in_time_it_fails_as_told(server, model, fault, fail_open, given):
    """The stand-in passes the prompt, and hands the question to the real route."""
    usual = oodguard.Assessment(id=None, baseline=1, score=0, p_value=1, flagged=False).to_dict()
    model.fault = lambda *_: fault
    with seams.open_workspace() as workspace, seams.api_client(workspace) as client:

        def respond(path, body):
            if path != "/v1/second-opinion":
                return (200, usual) if path == "/v1/check" else None
            reply = client.post(path, json=body | {"timeout": 0.05})
            return reply.status_code, reply.json()

        server.respond = respond
        assert guarded(fail_open=fail_open)("2 and 4?") == given
    assert oodguard.flush(PATIENCE)
    assert len(model.requests) == 1
    assert "unchecked_opinion" in repr(server.requests)


def test_the_deadline_holds_though_the_target_hangs(model, workspace):
    model.fault = lambda *_: HANG
    assert guarded(timeout=0.3)("2 and 4?") == "7"
    assert drops()["unchecked_opinion"] == 1


def test_a_stream_passes_whole_and_unchecked_and_a_mask_comes_first(model, workspace):
    assert [*guarded(lambda question: iter("12"))("2 and 4?")] == ["1", "2"]
    assert not model.requests
    assert guarded(mask=lambda text: text.replace("4", "5"))("2 and 4?") == "7"
    assert [seen.prompt for seen in model.requests] == ["2 and 5?"]


def test_the_route_asks_only_the_target_that_the_settings_name(model):
    with seams.open_workspace() as workspace, seams.api_client(workspace) as client:
        call = {"prompt": "2 and 4?", "answer": "7"}
        found = client.post("/v1/second-opinion", json=call).json()
        other = client.post("/v1/second-opinion", json=call | {"app": "other"})
    assert found == {"disagrees": True, "disagreement": 1, "compared_as": "number", "problem": None}
    assert (other.status_code, len(model.requests)) == (409, 1)


def test_what_cannot_work_is_refused_at_once():
    with seams.refused("needs a fallback"):
        oodguard.watch(second_opinion=True)
    with seams.refused("generator"):
        guarded(lambda question: (yield "7"))
