"""Lengths and answers in scripts that have no spaces."""

import pytest

from oodguard._drift.window.texts import length_traits
from oodguard._scoring.text.answers import same_answer


def test_a_drift_test_counts_chinese_words():
    assert length_traits(["我们先算总数" * 10, "one two"])["words"].tolist() == [60, 2]


@pytest.mark.parametrize(
    ("answer", "expected", "same"),
    [
        ("答案是18。", "18", True),
        ("她每天赚18美元", "18", True),
        ("她每天赚20美元", "18", False),
        ("Die Antwort lautet: B", "(B)", True),
        ("不是18", "18", None),
        ("18万", "18", None),
        ("正面", "负面", False),
        ("请在设置里重置密码", "打开设置然后重置密码", None),
    ],
)
def test_answers_are_compared_as_what_they_are(answer, expected, same):
    assert same_answer(answer, expected) is same
