from itertools import combinations, product
from random import Random
from statistics import fmean

import pytest

from oodguard._evals.probes.stability.swap import compare_days, daily_level
from oodguard._trace.payloads.draft import Reply


def same(first, second):
    return first == second


def sampler(rng, accuracy=0.7, words=20, name="m"):
    def reply():
        length = max(1, round(rng.gauss(words, words / 5)))
        answer = "right" if rng.random() < accuracy else rng.choice("abc")
        return Reply(" ".join(rng.choices("uvwxyz", k=length)), "raw", answer, name)

    return reply


def day(before, today, prompts=30):
    groups = [([before() for _ in range(4)], [today(), today()]) for _ in range(prompts)]
    return compare_days(groups, same)


def test_the_p_value_equals_that_of_listing_every_permutation():
    answers = ["aaaabb", "aaabbb", "aaaaab"]

    def energy(text, today):
        first = [letter for place, letter in enumerate(text) if place not in today]
        second = [text[place] for place in today]
        pairs = ((first, second), (first, first), (second, second))
        across, one, other = (fmean(a != b for a, b in product(*pair)) for pair in pairs)
        return 2 * across - one - other

    splits = list(product(combinations(range(6), 2), repeat=3))
    totals = [sum(map(energy, answers, split)) for split in splits]
    replies = [[Reply(answer=letter) for letter in text] for text in answers]
    test = compare_days([(each[:4], each[4:]) for each in replies], same)
    assert test.views["answers"] / 4 == pytest.approx(fmean(t >= totals[-1] - 1e-9 for t in totals))
    assert test.changed == 1


def test_an_unchanged_model_keeps_the_level():
    model = sampler(Random(0))
    assert fmean(day(model, model, prompts=8).p_value <= 0.1 for _ in range(100)) <= 0.1


@pytest.mark.parametrize(
    ("change", "view"),
    [({"accuracy": 0.1}, "answers"), ({"words": 14}, "length"), ({"name": "m2"}, "model name")],
)
def test_a_swap_is_caught_in_one_day(change, view):
    rng = Random(0)
    assert day(sampler(rng), sampler(rng, **change)).views[view] <= daily_level(0.02)


def test_no_replies_are_no_evidence():
    assert compare_days([([Reply(answer="a")], [])], same).p_value == 1
