"""Every ending that the installed clients can report is known, and only the usual ones pass."""

import importlib
from typing import Literal, get_args, get_origin

import pytest

from oodguard import Trace
from oodguard._scoring.checks.registry import failed_checks
from oodguard._trace.payloads.endings import ending_of

NORMAL = {"stop", "end_turn", "stop_sequence", "completed", "finish_reason_unspecified", "idle"}
NORMAL |= {"tool_calls", "function_call", "tool_use", "requires_action", "pause_turn", "compaction"}
# Statuses of a reply that has not ended. The readers store no finish reason for them.
RUNNING = {"in_progress", "queued"}


def words(declared):
    if get_origin(declared) is Literal:
        return set(get_args(declared))
    if hasattr(declared, "__members__"):
        return {member.value for member in declared}
    return {word for each in get_args(declared) for word in words(each)}


def declared(place):
    module, _, path = place.partition(":")
    name, _, field = path.partition(".")
    if module == "botocore":
        service = importlib.import_module("botocore.session").Session().get_service_model(name)
        return set(service.shape_for(field).enum)
    found = getattr(importlib.import_module(module), name)
    return words(found.model_fields[field].annotation if field else found)


def codes(finish_reason):
    trace = Trace(prompt="2 + 3?", answer="5", finish_reason=finish_reason)
    return [reason.code for reason in failed_checks(trace)]


@pytest.mark.parametrize(
    "place",
    [
        "openai.types.chat.chat_completion:Choice.finish_reason",
        "openai.types.responses.response:IncompleteDetails.reason",
        "openai.types.responses:ResponseStatus",
        "anthropic.types:StopReason",
        "anthropic.types.beta:BetaStopReason",
        "google.genai.types:FinishReason",
        "google.genai.types:BlockedReason",
        "google.genai.interactions:Interaction.status",
        "botocore:bedrock-runtime.StopReason",
    ],
)
def test_the_clients_own_endings(place):
    pytest.importorskip(place.partition(":")[0])
    endings = declared(place) - RUNNING
    assert len(endings) > 2
    assert [each for each in endings if ending_of(each) == "unknown"] == []
    assert {each for each in endings if not codes(each)} == {
        each for each in endings if each.lower() in NORMAL
    }


@pytest.mark.parametrize(
    ("finish_reason", "expected"),
    [
        ("abort", ["aborted"]),
        ("repetition", ["cut_off"]),
        ("reasoning_deadline_exceeded", ["cut_off"]),
        ("REASON_MAX_LEN", ["cut_off"]),
        ("schema_enforcement_failed", ["failed"]),
        ("a_reason_of_next_year", []),
        ("handed_to_human", []),
        ("cache_hit", []),
        ("no_error", []),
        ("within_limit", []),
        ("OUTPUT_BUDGET_EXHAUSTED", ["cut_off"]),
        ("maxTurnsReached", ["cut_off"]),
        ("blocked_by_moderation", ["refusal"]),
        ("upstream_failure", ["failed"]),
        ("rate_limited", ["failed"]),
        ("client_disconnected", ["aborted"]),
        ("<FinishReason.MAX_TOKENS: 2>", ["cut_off"]),
        ("<FinishReason.STOP: 'STOP'>", []),
        ("['length']", ["cut_off"]),
        ("FinishReasonStop", []),
        ("stopstop", []),
        ("tool_callstool_calls", []),
        ("final_answer", []),
        ("stopStringFound", []),
        ("TASK_COMPLETED", []),
        ("not_finished", ["cut_off"]),
        ("tool_denied", []),
        ("<eos>", []),
        ("tool-calls", []),
        ("eos_token", []),
        ("<|im_end|>", []),
        ("128009", []),
    ],
)
def test_other_servers_endings(finish_reason, expected):
    assert codes(finish_reason) == expected
