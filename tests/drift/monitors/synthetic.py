"""Observations with known distributions, and the changes that the monitors must find in them."""

from dataclasses import replace
from functools import cache

import numpy as np

from oodguard._drift.episodes.engine import MonitorEngine
from oodguard._drift.monitors.observations import CHECKS, Observations, Usual
from oodguard._drift.monitors.rhythm import MONTH

TOPICS = 6


def calls(count, seed=0, seconds_apart=MONTH / 1e6):
    rng = np.random.default_rng(seed)
    return Observations(
        rows=np.arange(1, count + 1),
        times=np.arange(count) * float(seconds_apart),
        sessions=np.zeros(count, np.int64),
        turns=np.ones(count, np.int64),
        prompts=rng.integers(1, 2**48, count),
        topics=rng.integers(TOPICS, size=count),
        oddness=-np.log10(rng.random((count, 3))),
        checks=(rng.random((count, len(CHECKS))) < 0.004) * 1.0,
        reasoning_ratio=rng.normal(0, 0.3, count),
        answer_ratio=rng.normal(0, 0.3, count),
        lost=np.zeros(count),
        generic=(np.random.default_rng([seed, 1]).random(count) < 0.03) * 1.0,
        replied=np.ones(count, np.bool_),
        reasoning_style=rng.normal(0, 22, (count, 30)).clip(-99, 99).astype(np.int8),
        answer_style=rng.normal(0, 30, (count, 12)).clip(-99, 99).astype(np.int8),
    )


def untimed(seen):
    return replace(seen, times=np.full(len(seen), np.nan))


def as_usual(seen):
    return Usual(seen, np.arange(len(seen)))


@cache
def usual(count=2_000, seed=99):
    return as_usual(untimed(calls(count, seed)))


@cache
def engine(**options):
    return MonitorEngine(usual(), **options)


def changed(stream, where, *changes):
    """A copy, with the changes made to the calls that `where` picks."""
    copy = stream[np.arange(len(stream))]
    for change in changes:
        change(copy, where)
    return copy


def setting(column, value, part=None):
    def change(stream, where):
        getattr(stream, column)[where if part is None else (where, part)] = value

    return change


new_topic = setting("oddness", 5, 0)
new_format = setting("oddness", 5, 2)
one_topic = setting("topics", 0)
collapse = setting("reasoning_ratio", np.log(0.2))
runaway = setting("reasoning_ratio", np.log(5))
cut_off = setting("checks", 1, CHECKS.index("cut_off"))
failure = setting("checks", 1, CHECKS.index("failed"))
generic = setting("generic", 1)
hidden = setting("lost", 1)
new_reasoning_style = setting("reasoning_style", 50, 0)
new_answer_style = setting("answer_style", 70, 0)


def incidents(changes):
    """Each episode as it last stood."""
    return list({change.episode.number: change.episode for change in changes}.values())
