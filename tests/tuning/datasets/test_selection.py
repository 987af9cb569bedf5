from collections import Counter
from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from oodguard import Trace
from oodguard._tuning.datasets.cases.cases import Case, Omission
from oodguard._tuning.datasets.cases.selection import (
    Pool,
    distinct_cases,
    diverse,
    held_out,
    rank_of,
)


def case(n, answer="The same words.", **fields):
    return Case(n, Trace(**{"prompt": f"Question {n}"} | fields), answer, corrected=True)


def test_paraphrases_are_merged_and_other_problems_are_not(embedder):
    asked = [
        ("How do I reset my password?", "Open Settings, then Security."),
        ("How can I reset my password?", "It is under Security, in Settings."),
        ("A train runs 120 km in 3 hours. What is its speed?", "40"),
        ("A train runs 150 km in 3 hours. What is its speed?", "50"),
    ]
    vectors = embedder.embed([prompt for prompt, _ in asked])
    assert min(vectors[0] @ vectors[1], vectors[2] @ vectors[3]) > 0.92
    cases = [case(n, answer, prompt=prompt) for n, (prompt, answer) in enumerate(asked)]
    rows, left_out = diverse(cases, vectors, 10)
    assert (rows, +left_out) == ([0, 2, 3], {Omission.DUPLICATE: 1})


def test_a_rare_topic_is_not_crowded_out():
    topics = [0] * 95 + [1, 2, 3, 4, 5]
    vectors = np.eye(30)[topics] + np.random.default_rng(0).normal(0, 0.1, (100, 30))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    rows, _ = diverse([case(n) for n in range(100)], vectors, 6)
    assert {topics[row] for row in rows} == set(topics)


def test_corrections_come_first_and_refusals_stay_few():
    kinds = [{"corrected": False}] * 20 + [{"corrected": False, "declined": True}] * 20 + [{}] * 5
    cases = [replace(case(n), **kind) for n, kind in enumerate(kinds)]
    chosen = [cases[row] for row in diverse(cases, np.eye(45), 12)[0]]
    assert (sum(c.corrected for c in chosen), sum(c.declined for c in chosen)) == (5, 3)
    assert diverse(cases[20:40], np.eye(20), 12)[0] == []


@given(st.lists(st.tuples(*[st.integers(0, 40)] * 3), min_size=1, max_size=30))
def test_the_parts_share_nothing(marks):
    cases = [case(n, user=f"u{u}", session=f"s{s}") for n, (u, s, _) in enumerate(marks)]
    apart = held_out(cases, np.eye(41)[[topic for *_, topic in marks]], 0.5)
    assert len(apart) <= round(len(marks) / 2)
    for one in apart:
        for other in set(range(len(marks))) - apart:
            assert all(a != b for a, b in zip(marks[one], marks[other], strict=True))


@given(st.lists(st.integers(0, 20)), st.randoms())
def test_a_pool_keeps_the_same_questions_in_any_order(questions, rng):
    def pooled(cases):
        left_out = Counter()
        pool = Pool(5, left_out)
        for each in cases:
            pool.add(rank_of(each.trace, 0), each)
        kept = distinct_cases([pool], 0, left_out)
        assert len(kept) == min(5, len(set(questions))) == len(cases) - left_out.total()
        return kept

    cases = [case(n, prompt=f"Q{question}") for n, question in enumerate(questions)]
    assert pooled(cases) == pooled(rng.sample(cases, len(cases)))
