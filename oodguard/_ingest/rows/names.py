"""The usual names of a trace's fields, and the `--map` that names others."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from functools import lru_cache
from typing import Literal, Self, cast
from zoneinfo import ZoneInfo

from oodguard._trace.errors import InputError
from oodguard._trace.records import TRACE_FIELDS

DateOrder = Literal["dmy", "mdy", "ymd"]

# Best first. Names as vague as "text" and "message" are left out on purpose: in a mixed log
# they would turn every "server started" into a prompt. A field not here goes by its own name.
_USUAL = {
    "id": "id trace_id request_id call_id span_id run_id completion_id message_id uuid",
    "time": "timestamp time datetime created_at created start_time started_at ts event_time "
    "request_time logged_at time_created creation_time asctime epoch unix_time date",
    "prompt": "prompt question user_prompt user_question user_query user_input user_message "
    "prompt_text question_text query_text input_text instruction input query messages "
    "conversation conversations problem inputs request prompts questions queries",
    "system": "system system_prompt system_message system_instruction",
    "reasoning": "reasoning thinking reasoning_content reasoning_text reasoning_trace "
    "chain_of_thought cot thought thoughts rationale scratchpad",
    "reasoning_tokens": "reasoning_tokens thinking_tokens thoughts_token_count",
    "answer": "answer final_answer model_answer response output completion reply answer_text "
    "response_text output_text model_response model_output llm_response llm_output "
    "assistant_response assistant_message generated_text generation prediction outputs "
    "answers responses",
    "model": "model model_name model_id llm",
    "mode": "mode reasoning_mode",
    "context": "context user_context user_profile",
    "session": "session session_id conversation_id thread_id chat_id",
    "user": "user user_id username end_user customer_id",
    "finish_reason": "finish_reason stop_reason done_reason",
    "status": "status status_code",
    "input_tokens": "input_tokens prompt_tokens tokens_in prompt_token_count",
    "output_tokens": "output_tokens completion_tokens tokens_out candidates_token_count",
    "expected": "expected expected_answer expected_output gold gold_answer ground_truth "
    "reference_answer correct_answer target",
    "correct": "correct is_correct was_correct answer_correct correctness is_right passed",
    # A bare "duration" or "elapsed" could be in any unit.
    "latency": "latency latency_s latency_sec latency_seconds latency_ms latency_millis "
    "duration_sec duration_seconds duration_ms elapsed_s elapsed_seconds elapsed_ms "
    "response_time_s response_time_seconds response_time_ms",
    "cost": "cost cost_usd total_cost total_cost_usd response_cost",
    "history": "history chat_history conversation_history message_history previous_messages",
    "tools": "tools available_tools tool_definitions functions",
    "passages": "passages retrieved_contexts contexts documents retrieved_documents "
    "retrieved_passages retrieved_docs retrieved_chunks source_documents retrieval_context",
}
_UNIT = re.compile(r"(?:utc|iso|ms|us|ns|s|millis|seconds|unix|epoch)$")


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A name without the differences that mean nothing.

    >>> plain(" Session ID"), plain("sessionId"), plain("@timestamp")
    ('sessionid', 'sessionid', 'timestamp')
    """
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


_RANKED = {
    plain(name): (target, rank)
    for target in TRACE_FIELDS
    for rank, name in enumerate(_USUAL.get(target, target).split())
}


def usual_field(name: str) -> tuple[str, int] | None:
    """The field that a column usually holds, and how far down that field's names it comes.

    >>> usual_field("Question"), usual_field("Time (UTC)"), usual_field("region")
    (('prompt', 1), ('time', 1), None)
    """
    if found := _RANKED.get(plain(name)):
        return found
    found = _RANKED.get(_UNIT.sub("", plain(name)))
    return found if found and found[0] == "time" else None


@dataclass(frozen=True, slots=True)
class FieldMap:
    """What the user said about how to read their rows."""

    columns: Mapping[str, str] = field(default_factory=dict)
    """By field. An empty column leaves the field unread."""
    date_order: DateOrder | None = None
    encoding: str | None = None
    timezone: tzinfo = UTC

    def decoded(self, line: bytes) -> str:
        """One line or message is too little to tell an encoding by."""
        return line.decode(self.encoding or "utf-8", "replace")

    @classmethod
    def parse(cls, pairs: Iterable[str] | None) -> Self:
        """From `FIELD=COLUMN` arguments."""
        given = {}
        for pair in pairs or ():
            name, equals, column = pair.partition("=")
            if not equals:
                raise InputError(f"--map takes FIELD=COLUMN, as in --map prompt={pair[:60]}")
            given[name] = column
        return cls.of(given)

    @classmethod
    def of(cls, given: Mapping[str, str] | None) -> Self:
        columns = {_field_name(name, column): column for name, column in (given or {}).items()}
        order, encoding = columns.pop("date_order", None), columns.pop("encoding", None)
        if order not in (None, "dmy", "mdy", "ymd"):
            raise InputError("date_order must be dmy (day first), mdy (month first) or ymd.")
        try:
            "".encode(encoding or "utf-8")
        except LookupError:
            raise InputError(f"{encoding!r} is not an encoding. Try cp1252 or utf-16.") from None
        zone = _zone(columns.pop("timezone", None))
        return cls(columns, cast(DateOrder | None, order), encoding, zone)


def _zone(name: str | None) -> tzinfo:
    try:
        return ZoneInfo(name) if name else UTC
    except (KeyError, ValueError, OSError):
        raise InputError(f"{name!r} is not a time zone. Write it like Europe/Berlin.") from None


def _field_name(name: str, column: str) -> str:
    known = (*TRACE_FIELDS, "date_order", "encoding", "timezone")
    if (wanted := name.strip().lower()) in known:
        return wanted
    if column in TRACE_FIELDS:
        hint = f"The field comes first: --map {column}={name}"
    elif guesses := difflib.get_close_matches(wanted, known, n=1):
        hint = f"Did you mean {guesses[0]}?"
    else:
        hint = f"The fields are: {', '.join(TRACE_FIELDS)}."
    raise InputError(f"A trace has no field {name[:60]!r} to map. {hint}")
