import json
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oodguard import Trace
from oodguard._evals.opinions.comparing.rules import compare
from oodguard._evals.probes.stability.agreement import Agreement
from oodguard._evals.probes.stability.formulas import same_formula
from oodguard._evals.targets.calls import answer_of

SUM = "Ana sells 9 eggs a day at $2. What does she make in 7 days?"
WORKED = "Each day she makes 9 * 2 = 18 dollars.\nSo she makes ${} in 7 days."
CHOICE = "Which is a capital?\n(A) Sydney\n(B) Canberra\n(C) Perth"
CODE = "def f(text):\n    return text.swapcase()\nassert f('aB c') == ??"
WHERE = "What is the capital of Australia?"
WHY = "Two debits were taken from one card."
TICKET = {"queue": "billing", "urgent": True, "why": "The customer was charged twice this month."}


def ticket(**changes):
    return json.dumps(TICKET | changes)


def calls(*names, city="Oslo"):
    made = tuple({"name": name, "arguments": json.dumps({"city": city})} for name in names)
    return answer_of(Trace(prompt="", tool_calls=made))


AGREE = [
    ("number", SUM, "$1,260.00", "1260 dollars"),
    ("number", SUM, "126", WORKED.format(126)),
    ("number", SUM, "126", "She makes **$126**. That is 9 eggs, at $2, for each of 7 days."),
    ("number", SUM, "7", "Seven."),
    ("number", "", "$2.5 million", "2,500,000"),
    ("number", "", "2 million", "2"),
    ("json", "", '{"label": "billing_issue"}', '{"label": "Billing Issue"}'),
    ("json", "", ticket(confidence=0.93, rationale="Twice"), ticket(confidence=0.8, rationale="")),
    ("number", SUM, "126", "The answer is 126. I checked that 9 * 2 = 18."),
    ("json", "", '["a", "b"]', 'Here it is:\n```json\n["a","b"]\n```'),
    ("number", SUM, WORKED.format(126), "First 9 * 7 = 63 eggs. Then 63 * 2 = 126 dollars."),
    ("formula", "", r"\frac{\sqrt{3}}{3}", r"So the ratio is \(1/\sqrt{3}\)."),
    ("formula", "", r"2\frac{1}{2}", r"We get $\boxed{2.5}$ cups in all."),
    ("formula", "", "x = 3 or x = -1", "-1, 3"),
    ("formula", "", "2(x + 1)^2", "2x² + 4x + 2"),
    ("formula", "", r"2\pi", "6.283"),
    ("choice", CHOICE, "B", "Canberra"),
    ("choice", CHOICE, "(B)", "Sydney is larger. But the right one is option B."),
    ("literal", CODE, "'Ab C'", "Ab C"),
    ("literal", CODE, "{'a': (1, 2)}", 'So we get:\n```python\nassert f(1) == {"a": (1,2)}\n```'),
    (
        "json",
        "",
        ticket(),
        f"Here:\n```json\n{ticket(queue='Billing', why=WHY)}\n```",
    ),
    ("json", "", '{"city": "Oslo"}', '{"answer": "Oslo"}'),
    ("tool_calls", "", calls("sun", "rain"), calls("rain", "sun")),
    ("text", WHERE, "Canberra", "The capital of Australia is Canberra, a planned city."),
    ("text", "", "Yes", "Yes, you can return it within a month."),
    (
        "text",
        "",
        "You can reset your password in Settings.",
        "Open Settings to reset your password.",
    ),
]
DISAGREE = [
    ("number", SUM, "18", WORKED.format(126)),
    ("number", SUM, "7", WORKED.format(126)),
    ("number", SUM, WORKED.format(126), WORKED.format(125)),
    ("number", SUM, "3 inches", "1 inch"),
    ("number", "", "2 million", "It has about 2 billion people."),
    ("json", "", '{"confidence": "high"}', '{"confidence": "low"}'),
    ("formula", "", r"\frac{\sqrt{3}}{2}", r"\frac{\sqrt{2}}{3}"),
    ("formula", "", "[0, 1/2)", "(0, 1/2)"),
    ("formula", "", "10^{12} + 1", "10^{12}"),
    ("formula", "", "(1, 2)", "(2, 1)"),
    ("choice", CHOICE, "A", "I would say Canberra."),
    ("literal", CODE, "'Ab C'", "ab c"),
    ("literal", CODE, "'a  b'", "'a b'"),
    ("literal", CODE, "[1, 2]", "[2, 1]"),
    ("json", "", ticket(), ticket(urgent=False)),
    ("json", "", '{"items": [1, 2]}', '{"items": [1, 2, 3]}'),
    ("json", "", '{"from": "Oslo", "to": "Rome"}', '{"from": "Rome", "to": "Oslo"}'),
    ("tool_calls", "", calls("sun"), calls("sun", city="Rome")),
    ("tool_calls", "", calls("sun"), "It is sunny."),
    ("text", WHERE, "Sydney", "The capital of Australia is Canberra, not Sydney."),
    ("text", WHERE, "The capital of Australia is Sydney.", "The capital of Australia is Canberra."),
    ("text", "", "positive", "The sentiment of this review is negative."),
    ("text", "", "2024-01-05", "2024-05-01"),
    ("text", "", "ant bee cat dog", "ant cat bee dog"),
    ("text", "", "You can reset your password in Settings.", "Our shops open at dawn on Sundays."),
]


@pytest.mark.parametrize(
    ("agree", "answer_type", "question", "answer", "opinion"),
    [(True, *case) for case in AGREE] + [(False, *case) for case in DISAGREE],
)
def test_answers_are_compared_as_their_type_demands(
    embedder, agree, answer_type, question, answer, opinion
):
    for pair in ((answer, opinion), (opinion, answer)):
        found = compare(question, *pair, Agreement(lambda: embedder))
        assert found.disagreement < 0.5 if agree else found.disagreement > 0.5
        assert found.type == answer_type


@pytest.mark.parametrize(
    ("answer", "opinion", "disagreement"),
    [
        (ticket(), "I would send this to the people who deal with bills.", None),
        (ticket(), '{"team": "accounts"}', None),
        ("Yes", "Returns are taken for a month after the sale.", None),
        (calls("sun"), calls("sun", "rain"), 0.5),
        ('{"tags": ["a", "b"]}', '{"tags": ["b", "a"]}', 0.5),
        ("SELECT name FROM users WHERE age > 30", "SELECT name FROM users WHERE age < 30", 0.5),
        ("90 minutes", "1.5 hours", 0),
        ("5 kg", "5 g", 1),
        ("1 year", "365 days", 0.5),
        ("2026-03-04", "4 March 2026", 0),
    ],
)
def test_what_cannot_be_told_is_no_disagreement(answer, opinion, disagreement):
    assert compare("", answer, opinion, Agreement()).disagreement == disagreement


def formula(rng, depth):
    """The same in Python and in LaTeX."""
    if not depth:
        return (str(rng.randint(1, 9)),) * 2
    (a, x), (b, y) = formula(rng, depth - 1), formula(rng, rng.randrange(depth))
    return rng.choice(
        [
            (f"({a}+{b})", rf"\left({x} + {y}\right)"),
            (f"({a}*{b})", rf"({x} \cdot {y})"),
            (f"({a}/{b})", rf"\frac{{{x}}}{{{y}}}"),
            (f"({a}**2)", f"({x})^{{2}}"),
            (f"({a}**0.5)", rf"\sqrt{{{x}}}"),
        ]
    )


def test_a_formula_has_the_value_that_python_gives_it():
    rng = Random(0)
    for _ in range(300):
        python, latex = formula(rng, 3)
        value = eval(python)
        assert same_formula(latex, f"{value:.8f}"), latex
        assert same_formula(latex, f"{value * 1.001 + 0.001:.8f}") is False, latex


PIECES = [*"()[]{}$^*/=,.-'\"`\n 019xé", "\\frac", "\\sqrt", "\\boxed{", "**", "```", "Answer:"]
PIECES += ['{"a": ', "Tool calls: ", "\\[", "\\]", "The end is near ", "(A)", "e999", "\\infty"]
TEXT = st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join).filter(str.strip)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.sampled_from([SUM, CHOICE, CODE]), TEXT, TEXT)
def test_any_answer_can_be_compared_and_agrees_with_itself(question, answer, opinion):
    assert 0 <= (compare(question, answer, opinion, Agreement()).disagreement or 0) <= 1
    assert compare(question, answer, answer, Agreement()).disagreement == 0
