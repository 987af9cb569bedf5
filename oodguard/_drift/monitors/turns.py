"""Each call's place in its session, and which calls are only repeats, as in a retry storm."""

import numpy as np

from oodguard._drift.monitors.base import State
from oodguard._drift.monitors.packing import packed, unpacked
from oodguard._ingest.sessions.linking import LONGEST_SESSION
from oodguard._scoring.measures.table import Ints, Mask

REPEAT = 0
"""The turn of a call that is no new evidence."""

# All are counts of calls. A prompt that has counted "rests" before it counts again.
SESSION_MEMORY = 5_000
# So a popular prompt is at most 1% of the evidence, and a storm far less.
_REST_FOR_EACH_REPEAT = 100
# It bounds the prompts that are remembered.
_LONGEST_REST = 2_000
# How often the stock of prompts is judged, and how often what is old is forgotten.
_STRETCH = 100
_SWEEP = 2_000
# Fewer prompts that fill all traffic are a storm, and not the app's stock.
_FEWEST_STOCK_PROMPTS = 8
_NOT_A_SESSION = -1
_NO_PROMPT = -(2**63)


def count_turns(state: State, sessions: Ints, prompts: Ints, known_sessions: int) -> Ints:
    """Each call's turn, from 1, or `REPEAT` where its prompt has just been counted.

    Steps with no history all have the user's last prompt, so within a session that is no repeat.

    >>> count_turns({}, np.array([7, 7, 0, 8, 8, 7]), np.array([1, 1, 2, 2, 3, 4]), 0).tolist()
    [1, 2, 1, 0, 2, 3]

    `known_sessions` is how many the baseline has. Two rules keep an app from going blind: an id
    on far more calls than the app has other sessions is no session, and where traffic consists
    of a stock of prompts, each soon counts again.
    """
    if not state:
        state |= {"call": 0, "units": 0, "others": known_sessions, "sessions": "", "prompts": ""}
        state |= {"fresh": 0, "stock": [], "longest_rest": _LONGEST_REST}
    # A session has its last call, its turns, and the last of its prompts that counted. A prompt has
    # the call that counted, and the repeats since.
    by_session, other_sessions = _taken_out(unpacked(state["sessions"], ("<i8", (4,))), sessions)
    by_prompt, other_prompts = _taken_out(unpacked(state["prompts"], ("<i8", (3,))), prompts)
    call, others, fresh = state["call"], state["others"], state["fresh"]
    stock, longest_rest, turns = set(state["stock"]), state["longest_rest"], []

    for session, prompt in zip(sessions.tolist(), prompts.tolist(), strict=True):
        call += 1
        _, before, last_prompt = by_session.get(session, (0, 0, _NO_PROMPT))
        others += not before
        outgrown = before == _NOT_A_SESSION or (before > 50 and before > _longest_session(others))

        counts = True
        if prompt not in by_prompt:
            fresh += 1
            by_prompt[prompt] = (call, 0)
        elif outgrown or prompt != last_prompt:
            stock.add(prompt)
            counted_at, repeats = by_prompt[prompt]
            rest = min(_REST_FOR_EACH_REPEAT * (repeats + 1), longest_rest)
            counts = call - counted_at - repeats > rest
            by_prompt[prompt] = (call, 0) if counts else (counted_at, repeats + 1)
        turn = _NOT_A_SESSION if outgrown else before + 1
        if session:
            by_session[session] = (call, turn, prompt if counts else last_prompt)
        state["units"] += counts and (outgrown or last_prompt == _NO_PROMPT)
        turns.append(max(turn, 1) if counts else REPEAT)

        if call % _STRETCH == 0:
            from_stock = len(stock) >= max(_FEWEST_STOCK_PROMPTS, 2 * fresh)
            longest_rest = 3 * len(stock) if from_stock else _LONGEST_REST
            fresh, stock = 0, set()
            if call % _SWEEP == 0:
                by_session = {k: v for k, v in by_session.items() if call - v[0] < SESSION_MEMORY}
                by_prompt = {
                    k: v for k, v in by_prompt.items() if call - v[0] - v[1] < _LONGEST_REST
                }
                other_sessions = other_sessions[call - other_sessions[:, 1] < SESSION_MEMORY]
                other_prompts = other_prompts[call - other_prompts[:, 1:].sum(1) < _LONGEST_REST]

    state |= {"call": call, "others": others, "fresh": fresh, "stock": sorted(stock)}
    state["longest_rest"] = longest_rest
    state["sessions"] = packed(_put_back(by_session, other_sessions))
    state["prompts"] = packed(_put_back(by_prompt, other_prompts))
    return np.array(turns, np.int64)


def _taken_out(rows: Ints, keys: Ints) -> tuple[dict[int, tuple[int, ...]], Ints]:
    """Those that start with one of the keys, and the rest, so a few calls touch few of them."""
    wanted = np.isin(rows[:, 0], keys)
    found = {row[0]: tuple(row[1:]) for row in rows[wanted].tolist()}
    return found, rows.compress(~wanted, axis=0)


def _put_back(found: dict[int, tuple[int, ...]], rest: Ints) -> Ints:
    """In order of key, so that the state is the same however the calls were cut into batches."""
    changed = np.array([(key, *found[key]) for key in sorted(found)], "<i8")
    rows = np.concatenate([rest, changed.reshape(-1, rest.shape[1])])
    return rows.take(rows[:, 0].argsort(kind="stable"), axis=0)


def is_drawn(sessions: Ints, turns: Ints) -> Mask:
    """Picks at most one later turn of each session, for tests that need independent calls.

    A session's length is not known in advance, so turn k is drawn one time in k (k - 1).
    """
    # Knuth's multiplicative hash spreads even consecutive ids.
    draws = (sessions % 2**24 * 2_654_435_761 % 2**32 + 1) / 2**32
    return np.asarray(turns == 1 // draws + 1)


def _longest_session(others: int) -> int:
    return min(50 + 5 * others, LONGEST_SESSION)
