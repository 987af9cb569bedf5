"""Observations with known distributions, and the changes that the monitors must find in them."""

from dataclasses import replace
from functools import cache

import numpy as np

from oodguard._drift.episodes.engine import MonitorEngine
from oodguard._drift.monitors.observations import Observations, Usual
from oodguard._drift.monitors.rhythm import MONTH
from oodguard._drift.monitors.sketches import BYTES
from oodguard._drift.monitors.sketches import COLUMN as SKETCH
from oodguard._scoring.measures.table import Table

TOPICS = 6
AXES = ["axis.task", "axis.length", "axis.format"]
CHECKS = [f"check.{code}" for code in ("cut_off", "no_answer", "refusal", "loop", "failed")]

TOOL_FAULTS = ["tool_failure", "tool_repeats", "new_tools", "new_arguments", "tool_order"]
TOOL_FAULTS += ["run_steps", "tools_unused"]


def calls(count, seed=0, seconds_apart=MONTH / 1e6):
    rng = np.random.default_rng(seed)
    prompts, topics = rng.integers(1, 2**48, count), rng.integers(TOPICS, size=count)
    of_tools = np.random.default_rng([seed, 7])
    columns = {
        **dict(zip(AXES, -np.log10(rng.random((count, 3)).T), strict=True)),
        **dict(zip(CHECKS, (rng.random((count, len(CHECKS))).T < 0.004) * 1.0, strict=True)),
        "reasoning_ratio": rng.normal(0, 0.3, count),
        "answer_ratio": rng.normal(0, 0.3, count),
        "reasoning_lost": np.zeros(count),
        "reasoning_generic": (np.random.default_rng([seed, 1]).random(count) < 0.03) * 1.0,
        "unrecorded": np.zeros(count),
        "reasoning_style": rng.normal(0, 22, (count, 30)).clip(-99, 99).astype(np.int8),
        "answer_style": rng.normal(0, 30, (count, 12)).clip(-99, 99).astype(np.int8),
        "new_model": np.zeros(count),
        "latency_ratio": rng.normal(0, 0.3, count),
        "cost_ratio": np.random.default_rng([seed, 17]).normal(0, 0.3, count),
        **dict(zip(TOOL_FAULTS, (of_tools.random((count, 7)).T < 0.004) * 3.0, strict=True)),
        "result_key": of_tools.integers(2**16, size=count) * 1.0,
        "result_asked_key": of_tools.integers(2**16, size=count) * 1.0,
        "first_use_slot": of_tools.integers(5, size=count) * 1.0,
        SKETCH: sketches(count, np.random.default_rng([seed, 23])),
        **retrieval(count, np.random.default_rng([seed, 8])),
    }
    seen = Observations.of(Table(columns, np.arange(count)))
    times = np.arange(count) * float(seconds_apart)
    return replace(seen, times=times, prompts=prompts, topics=topics)


def sketches(count, rng, like=None):
    """Of unrelated prompts, or of paraphrases: an eighth of their bits are not those of `like`."""
    draws = rng.integers(-128, 128, (1 if like is None else 3, count, BYTES), np.int8)
    return draws[0] if like is None else like ^ np.bitwise_and.reduce(draws)


def retrieval(count, rng):
    return {
        "passages_missing": (rng.random(count) < 0.03) * 1.0,
        "passages_irrelevant": rng.normal(0, 1, count),
        "passages_duplicated": rng.exponential(0.06, count),
        "passages_key": rng.integers(1_000, size=count) * 1.0,
        "answer_ungrounded": rng.normal(0.25, 0.15, count),
    }


def in_sessions(lengths, seed=0, at_once=1):
    sessions = np.repeat(np.arange(len(lengths)), lengths)
    turns = np.arange(len(sessions)) - np.searchsorted(sessions, sessions) + 1
    order = np.lexsort((turns, sessions // at_once))
    return replace(calls(len(order), seed), sessions=sessions[order] + 1, turns=turns[order])


def without_columns(seen):
    return replace(seen, columns=Table({}, np.arange(len(seen))))


def untimed(seen):
    return replace(seen, times=np.full(len(seen), np.nan))


def as_usual(seen):
    return Usual(seen, np.arange(len(seen)))


@cache
def usual(count=2_000, seed=99):
    return as_usual(untimed(calls(count, seed)))


@cache
def engine(**options):
    """Without the crowding monitor, which would take most of a long stream's time."""
    table = usual().seen.columns
    others = {name: column for name, column in table.whole.items() if name != SKETCH}
    seen = replace(usual().seen, columns=Table(others, table.rows))
    return MonitorEngine(replace(usual(), seen=seen), **options)


def changed(stream, where, *changes):
    """A copy, with the changes made to the calls that `where` picks."""
    every, table = np.arange(len(stream)), stream.columns
    own = {name: column[table.rows] for name, column in table.whole.items()}
    copy = replace(stream[every], columns=Table(own, every))
    for change in changes:
        change(copy, where)
    return copy


def setting(column, value, part=None):
    def change(stream, where):
        values = stream.columns.whole.get(column, getattr(stream, column, None))
        values[where if part is None else (where, part)] = value

    return change


new_topic = setting("axis.task", 5)
new_format = setting("axis.format", 5)
one_topic = setting("topics", 0)
collapse = setting("reasoning_ratio", np.log(0.2))
runaway = setting("reasoning_ratio", np.log(5))
cut_off = setting("check.cut_off", 1)
failure = setting("check.failed", 1)
generic = setting("reasoning_generic", 1)
hidden = setting("reasoning_lost", 1)
unrecorded = setting("unrecorded", 1)
new_model = setting("new_model", 7)
slow = setting("latency_ratio", np.log(4))
new_reasoning_style = setting("reasoning_style", 50, 0)
new_answer_style = setting("answer_style", 70, 0)


def near_topic(stream, where):
    column, rng = stream.columns.whole[SKETCH], np.random.default_rng(1)
    column[where] = sketches(len(column[where]), rng, like=sketches(1, rng))


def stuck_passages(stream, where):
    """On a near topic, so that they are hardly less relevant than usual."""
    setting("passages_key", 7)(stream, where)
    setting("passages_irrelevant", 0.5)(stream, where)


def incidents(changes):
    """Each episode as it last stood."""
    return list({change.episode.number: change.episode for change in changes}.values())
