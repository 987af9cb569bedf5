"""False steps, and answers that contradict their reasoning."""

import operator
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oodguard._scoring.checks.arithmetic.evaluation import evaluate
from oodguard._scoring.checks.arithmetic.tokens import tokenize
from oodguard._scoring.checks.contradiction import contradiction
from oodguard._scoring.checks.false_step import false_step
from oodguard._trace.records import Trace
from tests.conftest import shared_rows


def check(reasoning, prompt="Work it out.", **fields):
    return false_step(Trace(prompt=prompt, reasoning=reasoning, **fields))


@pytest.mark.parametrize(
    ("reasoning", "message"),
    [
        ("First, 17 * 23 = 381. Then add 4.", "17 * 23 = 381 is false (391)"),
        ("17 times 23 is 381.", "17 * 23 = 381 is false (391)"),
        ("So 17x23=381", "17 * 23 = 381 is false (391)"),
        ("- **17 × 23 = 381**", "17 * 23 = 381 is false (391)"),
        ("所以 17×23=381。", "17 * 23 = 381 is false (391)"),
        ("$18/hour * 3 hours = $56", "$18 * 3 = $56 is false (54)"),
        ("1,200 + 1,350 = 2,650 trees", "1,200 + 1,350 = 2,650 is false (2550)"),
        ("20% of 50 = 12", "20% of 50 = 12 is false (10)"),
        ("5/20 = 30%", "5/20 = 30% is false (25%)"),
        ("1/2 + 1/3 = 2/5", "1/2 + 1/3 = 2/5 is false (0.83333)"),
        ("1 1/2 * 4 = 8", "1 1/2 * 4 = 8 is false (6)"),
        ("10 / 3 = 3.43", "10 / 3 = 3.43 is false (3.3333)"),
        ("100 / 3 ≈ 50", "100 / 3 = 50 is false (33.3333)"),
        ("17 / 5 = 3 remainder 1", "17 / 5 = 3 remainder 1 is false (3 remainder 2)"),
        (r"\[ \frac{3}{4} \times 1{,}200 = \boxed{800} \]", "(3/4) * 1,200 = 800 is false (900)"),
        ("Then $2^{10} - 1 = 1025$.", "2^(10) - 1 = 1025 is false (1023)"),
        ("x = 2 * (3 + 4) = 2 * 7 = 15", "2 * 7 = 15 is false (14)"),
        ("3 + 4 = 8 * 2 = 16", "3 + 4 = 8 * 2 is false (7)"),
        ("Total = 12 * 12\n  = 124", "12 * 12 = 124 is false (144)"),
        ("It is 13 in all (5 + 7 = 13).", "5 + 7 = 13 is false (12)"),
        ("2 hours + 30 minutes = 140 minutes", "2 hours + 30 minutes = 140 minutes is false (150)"),
        ("Das sind 2,5 * 4 = 12 Euro.", "2.5 * 4 = 12 is false (10)"),
        ("共有（12＋5）×2＝35 个。", "(12 + 5) * 2 = 35 is false (34)"),
        ("17 * 23 = 381. Wait, is tax due as well?", "17 * 23 = 381 is false (391)"),
        ("6 * 7 = 48. Let me see that I made no mistake.", "6 * 7 = 48 is false (42)"),
        ("2 + 6 = 9. Then 2 + 6 + 8 = 16.", "2 + 6 = 9 is false (8)"),
        ("一共有17箱×23个=381个苹果。", "17 * 23 = 381 is false (391)"),
        ("5 * -6 = -5 * -6 = 30", "5 * -6 = -5 * -6 is false (-30)"),
        ("-3 * -4 = -12", "-3 * -4 = -12 is false (12)"),
        ("30 - 45 = 15", "30 - 45 = 15 is false (-15)"),
        ("64 * 1024 = 32 KB", "64 * 1024 = 32 is false (65536)"),
        ("72 km / 1 hour = 7200 m / 3600 seconds", "72 / 1 = 7200 / 3600 is false (72)"),
        (
            "123456789012 * 1000003 = 123457159382367037",
            "123456789012 * 1000003 = 123457159382367037 is false (123457159382367036)",
        ),
    ],
)
def test_false_steps(reasoning, message):
    assert check(reasoning) == message


SOUND = """
1 hour + 30 minutes = 90 minutes
90 + 45 = 2 hours and 15 minutes
2 hours 30 minutes + 45 minutes = 195 minutes
4 * 30 = 2 hours
20 m^2 * 3 = 60 m²
25 cents * 8 = $2
3 quarters + 2 dimes = $0.95
2 * 600,000 = 1.2 million
$5k + $3k = $8,000
400 * 3 = 1 200
400 * 3 = 1.200
1,5 * 4 = 6
50 + 10% = 55
5/20 * 100 = 25%
100% - 20% = 80
10 / 1/2 = 20
2½ + 2½ = 5
2/5 = 40 pupils
2 / 3 = 0.66
7 / 2 = 4 buses
0.33 * 300 = 100
3.14 * 25 = 78.54
1234 * 5678 ≈ 7,000,000
17 / 5 = 3 R2
9:30 + 2 = 11:30
11 am + 3 = 2 pm
2x + 3 = 7
x + 3 + 4 = 10
10g - 5g = 25
The rest - 5 - 3 = 12
3 * 4 = 2y + 6
2 adults + 3 children = $50
half of 10 + 2 = 7
f(2 + 3) = 11
\\sqrt{9 + 16} = 5
\\sqrt{16} + 2 * 3 = 10
3! + 2 = 8
2 * 3 = 3!
7 % 3 + 1 = 2
5 + 4 = 2 (mod 7)
In binary, 1 + 1 = 10
3 + 4 = 7 * 2 = 14 - 4 = 10
Days 1-5 = 100
assert 2 + 2 == 5
2 + 2 != 5
2 + 3 is 1 more than 4
1 / 0 = 5
9^9^9^9 = 1
1. Seats: 4 * 18 = 722. Next we add them.
17 * 23 = 381. Wait, that is off: it is 391.
Check whether 3 + 4 = 8.
Is 3 + 4 = 8?
Then 3 + 4 = 8, which is not true.
1/3 = 4/12 and 1/4 = 3/12
1/2 + 1/2 = 1 and 3/4 * 8 = 6
April 1-5 is 5 days
Years 2010 - 2015 = 6 years
Working 9-5 is 8 hours
2 * 3-5 = 6-10 guests
3/15 is 2 weeks away
2024-11-15 is 3 days away
60 + 70 + 90 = 60 + 70 is 130, and 90 more is 220
4 * 5 * 3 * 2 = 20 * 3 = 60, doubled that is 120
900 * 0.078 ≈ 900 * 0.07 = 63, and 900 * 0.008 = 7.2
270 - 19 * 2 = 38, which leaves 232
232 + 28 = 260/5 = 52
8 × 7 × 6 / 3 × 2 × 1 = 56
1,800 + 2 screens = 2,400
4 fewer laps * 30 points = -120
Second term: - (-3 * 2)/2 = 3
Γ(0.5 + 1) = 0.886
With the guess x0 = 1 and 0 x1 = 2y
The last digit of 7^4 is 1
The remainder of 17 / 5 = 2
The next multiple of 6 after -14 is -12
(0.5 - 0.4444) / (0.5556 - 0.4444) = 0.0556 / 0.1111
1.25845932 * 0.56714329 = 0.71372688
20 * 0,845 = 16,9
19% / 2 = 9,5%
1.200 + 300 = 1.500
5 / 4 = 1,250
2 Stunden + 30 Minuten = 150 Minuten
2小时+30分钟=2.5小时
4 * 30 = 2 часа
2 * 600000 = 1,2 Millionen
3万+2万=50000
17÷5=3余2
The second hour (6-7) is $20
(6/AB)^2 = 4
There are 4 cats and 9 dogs – 4+9=13
(3 + 2) * 4 + 1 = 5 * 4 = 20, and one more
That makes 90 aboard. Next stop: -20 + 5 = 75
7 * 486 = 7 * 400 = 2,800; 7 * 86 = 602
368 + 275 = 300 + 200 = 500, and 143 more
1 - 1/3 = 2/3 of 90
30% * 2 minutes for each point = 60 minutes
120000 + 5400 = 125, 400
sin⁻¹(1/2) = 30 degrees
log₂(16/2) = 3
5 AB - 2 AB² - 7 = 0
4 plums + 1 pear = 2 melons
20 cats + (9 - 4) = 5 dogs
96,08 + 4,032 ≈ 100,11
x = 0,125 / 5 = 0,025
(1 + 0,095)^8 ≈ (1,095)^8
2+3=5,4+4=8
If 3 + 4 = 8, then anything follows.
That would need 3 * 3 = 10.
Putting in 2 gives 2 * 2 + 3 = 9, that is, 7 = 9.
So 2 * 2 + 3 = 9, a contradiction.
17 * 23 = 381. Moment, das stimmt nicht.
17 * 23 = 381. Warte, es sind 391.
17 × 23 = 381。不对，我算错了。
17 × 23 = 381。等等，应该是 391。
17 × 23 = 381. Pardon, je me suis trompé.
17 × 23 = 381. Нет, это ошибка.
17 × 23 = 381。間違えました。
17 × 23 = 381. Hetkinen, 17 kertaa 23 on 391.
假设 3 + 4 = 8。
72 km / 1 hour = 72000 m / 3600 seconds
2 m * 3 m = 60000 cm²
64 * 1024 = 64 KB
512 * 1024 bytes = 512 KiB
2^20 ≈ 1 million
3 * 50000 = 1.5 lakh
Day 2 - 15 + 5 = 20
30 - 45 = $15 short
120/100 = 20% more
60 - 40 = 50% more
The mark is 45/50 = 90
5 ^ 3 = 6, as that is XOR
255 + 1 = 0, since it overflows
In GF(2), 1 + 1 = 0
In floating point, 0.1 + 0.2 = 0.30000000000000004
"""


@pytest.mark.parametrize("reasoning", SOUND.strip().splitlines())
def test_what_is_true_loose_or_no_claim_passes(reasoning):
    assert check(reasoning) is None


def test_a_step_that_is_put_right_much_later_passes():
    slip = "17 * 23 = 381. " + "Now for the next part. " * 20
    assert check(slip + "I made a mistake above.")
    assert check(slip + "I made a mistake above: the product is 391.") is None


def test_a_slip_late_in_a_long_trace_is_found():
    working = "".join(f"Then {n} + 1 = {n + 1}. " + "We go on as before. " * 6 for n in range(600))
    assert check(working + "So 6 * 7 = 48.") == "6 * 7 = 48 is false (42)"


def test_a_step_quoted_from_the_prompt_passes():
    assert check("Ann has 6 * 7 = 48 there.", prompt="Mark this: 6 * 7 = 48.") is None


def test_a_result_cut_short_by_the_limit_passes():
    assert check("17 * 23 = 39", finish_reason="stop")
    assert check("17 * 23 = 39", finish_reason="length") is None


def test_working_in_the_answer_is_checked():
    assert check(None, answer="That makes 6 * 7 = 48 eggs.") == "6 * 7 = 48 is false (42)"


OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
SUMS = st.recursive(
    st.integers(1, 9999).map(lambda number: (str(number), Fraction(number))),
    lambda sums: st.tuples(sums, st.sampled_from("+-*/"), sums.filter(lambda s: s[1])).map(
        lambda t: (f"({t[0][0]} {t[1]} {t[2][0]})", OPERATIONS[t[1]](t[0][1], t[2][1]))
    ),
    max_leaves=6,
)


@given(SUMS)
def test_a_sum_has_its_exact_value(drawn):
    text, value = drawn
    assert evaluate(tokenize(text)) == value
    assert check(f"So {text} = {float(value):.2f}.") is None or abs(value) > 1e12


@given(st.integers(13, 10**9), st.sampled_from("+*"), st.integers(2, 10**9), st.integers(1, 99))
def test_any_slip_in_a_whole_result_is_found(left, sign, right, slip):
    value = OPERATIONS[sign](left, right)
    assert check(f"So {left:,} {sign} {right:,} = {value + slip:,} pens.").endswith(f"({value})")


PIECES = [*"0123456789+-*/^()=%$.,: ", " = ", " of ", " hours", " min", r"\frac{", "}", " R", "½"]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=14).map("".join), max_size=40))
def test_any_jumble_of_arithmetic_is_survived(lines):
    for line in lines:
        trace = Trace(prompt=line, reasoning=f"So 3{line}2 = 1{line}", answer=line)
        assert all(len(each(trace) or "") < 200 for each in (false_step, contradiction))


def test_people_s_solutions_are_seldom_flagged():
    from benchmarks.steps import check as check_solution

    rows = shared_rows("gsm8k")[::4]
    assert sum(bool(check_solution(row, row["gold_reasoning"])) for row in rows) < 0.006 * len(rows)


def test_what_is_found_in_long_reasoning_is_real():
    from benchmarks.steps import REAL_SLIPS

    rows = enumerate(shared_rows("long_reasoning")[:1100])
    found = {at for at, row in rows if check(row["response"], row["prompt"])}
    assert len(found & REAL_SLIPS) >= 0.8 * len(found) > 0


@pytest.mark.parametrize(
    ("reasoning", "answer", "conclusion"),
    [
        ("9 * 2 = 18. So the answer is 18.", "20", "18"),
        ("Therefore, she makes 9 * 2 = $18 a day.", "The answer is $20.", "$18"),
        ("We add them.\nThus he has 1,200 trees.", "1300", "1,200"),
        (r"The sum is \boxed{42}.", "41", "42"),
        ("Only Paris fits. The answer is (B).", "(C)", "(B)"),
        ("He lies, so the answer is no.", "Yes", "no"),
        ("17 * 23 = 391.", "381", "391"),
        ("The answer is 42. I am sure of it.", "48", "42"),
        ("9 * 2 = 18。所以答案是18。", "20", "18"),
        ("Die Antwort ist 18.", "20", "18"),
        ("Die Antwort ist nicht 18.", "20", None),
        ("答案是18。不对，是二十。", "20", None),
        ("400 * 3 = 1.200", "1200", None),
        ("Die Antwort ist 120 Minuten.", "2", None),
        ("The answer is 42. Wait, it is 48.", "48", None),
        ("We find A = 64, B = 37, C = 11.", "112", None),
        ("So the answer is 18.", "$18.00", None),
        ("So the answer is (B).", "B", None),
        ("So we need 3.75 days.", "4", None),
        ("So it takes 120 minutes.", "2", None),
        ("So the share is 25%.", "0.25", None),
        ("So the answer is 1/2.", "0.5", None),
        ("So the answer is not 18.", "20", None),
        ("So x = 3 and y = 4.", "7", None),
        ("So there are four points with x = 17.", "4", None),
        ("So the answer is 18.", "She sells them at the market.", None),
        ("She has 18 eggs.", "36", None),
    ],
)
def test_contradictions(reasoning, answer, conclusion):
    message = contradiction(Trace(prompt="How many?", reasoning=reasoning, answer=answer))
    assert (
        message.startswith(f"the reasoning concludes {conclusion},") if conclusion else not message
    )
