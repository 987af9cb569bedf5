from random import Random

import pytest

from oodguard._evals.audit.marking.axes import Survey, groups_of
from oodguard._evals.audit.marking.judgement import Limits, judge, verdict_of
from oodguard._evals.audit.marking.plan import Plan
from oodguard._evals.audit.marking.slices import Sheet
from oodguard._evals.audit.marking.styles import styles_of
from tests.evals.audit.support import always, audit, dataset, number, sheet_of, sums


def verdicts(result):
    return {gate.name: gate.verdict for gate in result.gates}


@pytest.mark.parametrize(
    ("rows", "right", "verdict"),
    [
        (100, 95, "pass"),
        (100, 60, "fail"),
        (100, 83, "inconclusive"),
        (100, 77, "inconclusive"),
        (5, 5, "inconclusive"),
    ],
)
def test_the_interval_decides(rows, right, verdict):
    assert audit(sums(rows), lambda question: number(question) < right).verdict == verdict


def test_repeats_do_not_turn_five_rows_into_a_pass():
    result = audit(sums(5), always, plan=Plan(repeats=30, kinds=("none",)))
    assert (result.verdict, result.overall.sides[0].accuracy.units) == ("inconclusive", 5)


def test_a_failed_call_is_not_wrong_and_stops_a_pass():
    result = audit(sums(100), lambda question: None if number(question) == 7 else True)
    assert result.overall.sides[0].accuracy.value == 1
    assert verdicts(result) == {"complete": "inconclusive", "accuracy": "pass"}
    assert result.verdict == "inconclusive"


@pytest.mark.parametrize("sides", [1, 2])
def test_no_reply_at_all_is_inconclusive_on_every_gate(sides):
    result = audit(sums(30, task=lambda n: n % 2), *[lambda _: None] * sides, plan=Plan())
    assert set(verdicts(result).values()) == {"inconclusive"}


def test_answers_that_did_come_can_still_fail_it():
    assert audit(sums(100), lambda q: None if number(q) < 50 else False).verdict == "fail"


def test_one_broken_task_fails_a_good_average():
    rows = sums(300, task=lambda n: "rare" if n < 15 else "usual")
    result = audit(rows, lambda question: number(question) >= 15)
    assert verdicts(result)["accuracy"] == "pass"
    assert verdicts(result)["slice_accuracy"] == "fail"
    assert "task “rare”" in result.gates[-1].message


def test_pairing_finds_a_small_loss_and_forgives_a_weak_reference():
    def reference(question):
        return number(question) % 2 == 0

    assert audit(sums(300), reference, reference).verdict == "pass"
    worse = audit(sums(300), lambda q: reference(q) and number(q) >= 70, reference)
    assert verdicts(worse)["regression"] == "fail"
    assert worse.overall.difference.value == pytest.approx(-35 / 300)
    assert all(int(example.id[1:]) % 2 == 0 for example in worse.examples)


def test_a_loss_on_one_task_is_not_hidden_by_a_gain_on_another():
    rows = sums(400, task=lambda n: n // 20)
    result = audit(rows, lambda q: number(q) >= 20, lambda q: number(q) < 340)
    assert verdicts(result)["regression"] == "pass"
    assert result.verdict == "fail"


def test_two_sides_that_are_both_always_wrong_do_not_pass():
    assert audit(sums(200), lambda _: False, lambda _: False).verdict == "inconclusive"


def test_form_is_gated_by_default_and_noise_on_request():
    def breaks_on(family):
        return lambda question: not (question.change and question.change.family == family)

    assert verdicts(audit(sums(50), breaks_on("form"), plan=Plan()))["format_drop"] == "fail"
    noisy = audit(sums(50), breaks_on("noise"), plan=Plan())
    assert noisy.verdict == "pass"
    assert [(s.position, s.sides[0].accuracy.value) for s in noisy.axes["noise"]] == [
        (0, 1),
        (0.05, 0),
        (0.1, 0),
        (0.2, 0),
    ]
    assert audit(sums(50), breaks_on("noise"), plan=Plan(), max_noise_drop=0.2).verdict == "fail"
    assert audit(sums(50), breaks_on("form"), always, plan=Plan()).verdict == "fail"


def test_only_the_first_style_is_gated():
    plan = Plan(styles=styles_of(["all"], []), kinds=("none",))
    result = audit(sums(40), lambda question: question.style.mode != "tagged", plan=plan)
    assert result.verdict == "pass"
    changes = {s.label: s.sides[0].change and s.sides[0].change.value for s in result.axes["style"]}
    assert changes == {"direct": None, "explain": 0, "tagged": -1}


def test_a_target_at_the_limit_seldom_passes_and_seldom_fails():
    rows = dataset(sums(200, task=lambda n: n % 10)).rows
    made = sheet_of(rows, Plan(kinds=("none",)), always, lambda _: False)
    groups, rng = groups_of(made, Survey()), Random(0)

    def verdict():
        sides = [
            [
                right if rng.random() < accuracy else wrong
                for right, wrong in zip(*made.grades, strict=True)
            ]
            for accuracy in (0.8, 0.85)
        ]
        return verdict_of(judge(Sheet(made.questions, sides), groups, Limits(max_regression=0.05)))

    found = [verdict() for _ in range(200)]
    assert found.count("pass") <= 10
    assert found.count("fail") <= 15
