import pytest
from hypothesis import given
from hypothesis import strategies as st

from oodguard._scoring.text.answers import same_answer
from tests.conftest import shared_rows


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("$1,200.00", "1200", True),
        ("18 eggs a day", "18", True),
        ("So the answer is **-3**.", "-3", True),
        ("\\boxed{\\frac{1}{2}}", "0.5", True),
        ("50%", "0.5", True),
        ("50%", "50", True),
        ("0.33", "1/3", True),
        ("1e3", "1000", True),
        ("3.12", "3.121", False),
        ("-5", "5", False),
        ("100000000000000000001", "100000000000000000000", False),
        ("", "4", False),
        ("2 hours", "120 minutes", True),
        ("It takes 1.33 hours.", "It takes 80 min.", True),
        ("5 kg", "5 kilograms", True),
        ("5 kg", "5 g", False),
        ("5 kg", "5 lbs", False),
        ("1 year", "365 days", None),
        ("5 apples", "5 pears", None),
        ("2026-03-04", "March 4th, 2026", True),
        ("Wednesday, 4 Mar. 2026", "The answer is 2026/3/4.", True),
        ("2026-03-04", "3 April 2026", False),
        ("2026-03-04", "03/04/2026", None),
        ("February 30, 2026", "March 2, 2026", None),
        ("5 million", "5000000", None),
        ("not 5", "5", None),
        ("7 or 8", "7", None),
        ("seven", "7", None),
        ("2\\sqrt{2}", "\\sqrt{8}", None),
        ("(A)", "a", True),
        ("B) Paris", "(C)", False),
        ("(A) or (B)", "(A)", False),
        ("A or B", "A", False),
        ("(A), (C)", "(A)", False),
        ("(A) and (C)", "c, a", True),
        ("(A) Paris, or maybe (B) Rome", "(A)", False),
        ("(A) Paris, since (B) lies in Italy", "(A)", True),
        ("(A) is wrong", "(A)", None),
        ("Yes or no", "yes", False),
        ("Yes, or perhaps no", "yes", False),
        ("Yes, no problem", "yes", True),
        ("No. Wait, yes", "no", None),
        ("0", "[0]", False),
        ("0", "(0,)", False),
        ("0", '{"errors": 0}', None),
        ("(5)", "5", True),
        ("at least 5", "5", None),
        ("5 or more", "5", None),
        ("≥ 5", "5", None),
        ("It isn't 5", "5", None),
        ("minus 5", "5", None),
        ("5x", "5", False),
        ("!done", "done", None),
        ("x - 5", "5", None),
        ("log(5)", "5", None),
        ("x = 5", "5", True),
        ("$5/hour", "5", True),
        ("$5", "€5", False),
        ("A dog", "B", None),
        ("Yes, it is.", "true", True),
        ("No", "yes", False),
        ('```json\n{"a": [1, true]}\n```', "{'a': (1.0, True)}", True),
        ("[1, 2]", "[2, 1]", False),
        ("[1]", "[true]", False),
        ("'abc'", "'ABC'", False),
        ("Positive.", "positive", True),
        ("positive", "negative", False),
        ("Paris", "Paris, France", None),
        ("[" * 50_000, "[]", None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_answers_are_compared_as_what_they_are(first, second, same):
    assert same_answer(first, second) is same
    assert same_answer(second, first) is same


pieces = st.sampled_from(
    [*"0159.,-/%$e[]{}()'\"` \\aA٣²", "\\boxed{", "answer is", "\x00", "\ud800"]
)
answers = st.lists(pieces, max_size=12).map("".join) | st.text()


@given(answers, answers)
def test_any_two_texts_can_be_compared_either_way_round(first, second):
    assert same_answer(first, first)
    assert same_answer(first, second) is same_answer(second, first)


@pytest.mark.parametrize("dataset", ["zeroeval", "bbh"])
def test_it_agrees_with_published_marks(dataset):
    rows = [row for row in shared_rows(dataset)[::3] if row["answer"] is not None]
    marks = [(same_answer(row["answer"], row["expected"]), row["correct"]) for row in rows]
    decided = [ours == theirs for ours, theirs in marks if ours is not None]
    assert len(decided) > 0.85 * len(marks)
    assert sum(decided) > 0.98 * len(decided)
