"""What to tell of a record with no prompt. A column is suggested only where there is no doubt."""

import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from oodguard._ingest.rows.bodies import reply_body
from oodguard._ingest.rows.envelopes import object_in
from oodguard._ingest.rows.names import usual_field
from oodguard._ingest.rows.notes import listed
from oodguard._trace.payloads.fields import from_json

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# What the words in a column's name say of it.
_MEANINGS = {
    word: meaning
    for meaning, words in {
        "ask": "prompt question q ask asked utterance inquiry instruction human",
        "asker": "user customer client input in request req query incoming",
        "text": "text txt said says message msg content body sentence turn value",
        "reply": "answer a response resp res reply output out completion generated generation "
        "result assistant bot ai agent",
        "neither": "system template error exception reasoning thinking expected gold reference "
        "next suggested previous id type name category topic feedback comment",
        # Beside these, a `message` or a `text` is the logger's own, or either side's.
        "other log": "level levelname severity logger stream timestamp role speaker sender author "
        "from direction finish",
    }.items()
    for word in words.split()
}
_DEEPEST = 4


def no_prompt(record: Mapping[Any, Any], mapped: str | None) -> str:
    """Lists the record's columns, and the --map that reads it, if one is evident."""
    leaves = dict(_leaves(record, "", _DEEPEST))
    if not leaves:
        return "the row is empty"
    if torn := next((path for path, cell in leaves.items() if _is_torn(cell)), None):
        return f"the JSON in {torn[:60]!r} is not valid. If it was cut short, log it whole"
    problem = f"there is no column {mapped!r}" if mapped else "no column is named like a prompt"
    if any(path.count(" ") > 2 or path.endswith(("?", ".")) for path in leaves):
        wordy = [number for number, path in enumerate(leaves, start=1) if _is_prose(path)]
        number = wordy[0] if len(wordy) == 1 else "NUMBER"
        mend = f"If there is no header, give the prompt's column by number: --map prompt={number}"
    else:
        pairs = _evident(leaves) or ["prompt=COLUMN"]
        flags = " ".join(f"--map {shlex.quote(pair)}" for pair in pairs)
        mend = f"Name the one with the prompt, as in {flags}"
    return f"{problem}. The columns are {listed(leaves)}. {mend}"


def _evident(leaves: Mapping[str, Any]) -> list[str]:
    prose = {path: _meanings(path) for path, cell in leaves.items() if _is_prose(cell)}
    free = {path: said for path, said in prose.items() if "neither" not in said}
    replies = [path for path, said in free.items() if "reply" in said and "ask" not in said]
    asks = [
        path
        for path, said in free.items()
        if "reply" not in said and ("ask" in said or said >= {"asker", "text"})
    ]
    if not asks and not any("other log" in _meanings(path) for path in leaves):
        rest = [path for path in prose if path not in replies]
        asks = rest if len(rest) == 1 and prose[rest[0]] == {"text"} else []
    if len(asks) != 1 or reply_body(leaves[asks[0]]):
        return []
    needs_answer = len(replies) == 1 and not usual_field(replies[0])
    return [f"prompt={asks[0]}", *([f"answer={replies[0]}"] if needs_answer else [])]


def _meanings(path: str) -> set[str | None]:
    return {_MEANINGS.get(word.lower()) for word in _WORD.findall(path[:200])}


def _is_torn(cell: Any) -> bool:
    return isinstance(cell, str) and cell.startswith('{"') and from_json(cell) is cell


def _is_prose(cell: Any) -> bool:
    """Words, and no id, label or time."""
    start = cell[:200].strip() if isinstance(cell, str) else ""
    is_wordy = " " in start or not start.isascii()
    return is_wordy and sum(map(str.isalpha, start)) > sum(map(str.isdigit, start)) / 2


def _leaves(record: Mapping[Any, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if depth > 1 and (inner := object_in(value)):
            # `--map` finds a column of a record that is logged as text by its own name.
            yield from _leaves(inner, f"{prefix}{key}." if inner is value else "", depth - 1)
        else:
            yield f"{prefix}{key}", value
