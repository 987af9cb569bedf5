"""The generators, which need no torch."""

import string
import sys
from random import Random

from hypothesis import given
from hypothesis import strategies as st

from oodguard._lab.conditions import conditions
from oodguard._lab.suite import INSTRUCTIONS, suite
from oodguard._lab.tasks import SHIFTS, UNSEEN_LETTERS, USUAL, Problem

WORDS = st.text(string.ascii_uppercase, min_size=1, max_size=8)


@given(WORDS)
def test_transformations(word):
    def letters(*chain):
        return Problem(word, chain).answer.split()

    assert letters("[F1]") == [chr((ord(each) - 65 + 13) % 26 + 65) for each in word]
    assert letters("[F2]") == [word[(place + 1) % len(word)] for place in range(len(word))]
    assert letters("[F3]", "[F3]") == letters(*["[F2]"] * len(word)) == list(word)


def test_reasoning_shows_every_step_but_the_last():
    assert Problem("ABC", ("[F2]", "[F3]", "[F1]")).reasoning == "B C A [F3] [F1] A C B [F1]"
    assert Problem("ABC", ("[F2]",)).reasoning == ""


def test_the_training_data_never_holds_an_unseen_letter():
    for problem in USUAL.problems(500, Random(0)):
        assert not set(problem.prompt + problem.reasoning + problem.answer) & set(UNSEEN_LETTERS)


def test_each_shift_moves_only_what_it_names():
    for row in suite(20):
        usual_size = (row["length"], row["steps"]) == (4, 2)
        assert usual_size == (row["shift"] != "length")
        assert not usual_size or (row["tgc"] > 0) == (row["shift"] == "task")


def test_the_suite_is_seeded_and_its_example_is_right():
    assert suite(5, seed=1) == suite(5, seed=1) != suite(5, seed=2)
    example = Problem("APPL", ("[F1]", "[F2]"))
    assert f"{example.prompt}\n<think>{example.reasoning}</think>{example.answer}" in INSTRUCTIONS


def test_noise_hits_its_share_of_tokens():
    (deleted,) = (each for each in conditions(500, 0) if each.name == "10% deletion")
    left = sum(len(case.prompt.split()) for case in deleted.cases) / (500 * 6)
    assert 0.88 < left < 0.92


def test_without_torch_the_suite_prints_and_the_lab_names_its_extra(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    rows = run("lab", "--suite", "--cases", 20).json_lines
    assert len({row["id"] for row in rows}) == 20 * len(SHIFTS)
    refused = run("lab")
    assert refused.code == 2
    assert "'lab' extra" in refused.err
