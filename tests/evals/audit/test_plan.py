from dataclasses import replace

import pytest

from oodguard._evals.audit.marking.judgement import Limits
from oodguard._evals.audit.marking.plan import Plan, Question, questions_for
from oodguard._evals.audit.marking.styles import Prompting, Style, styles_of
from oodguard._lab.suite import lab_rows
from oodguard._trace.errors import InputError
from oodguard._trace.records import Trace
from tests.evals.audit.support import dataset, graded, sums


def test_the_sample_and_its_digest_ignore_order_and_repeats():
    traces = sums(50)
    one, other = dataset(traces, most=20), dataset(traces[::-1] * 2, most=20)
    assert [row.trace.id for row in one.rows] == [row.trace.id for row in other.rows]
    assert (len(one.rows), one.digest) == (20, other.digest)
    assert dataset(traces, most=20, seed=1).digest != one.digest
    assert dataset([replace(t, expected="1") for t in traces]).digest != dataset(traces).digest


def test_only_answers_known_to_be_right_are_expected():
    data = dataset(
        [
            Trace(prompt="a", answer="1", expected="2"),
            Trace(prompt="b", answer="3", correct=True),
            Trace(prompt="c", answer="4", correct=False),
            Trace(prompt="d", answer="5"),
        ]
    )
    assert sorted(row.expected for row in data.rows) == ["2", "3"]
    assert "Left out 2 of 4" in data.notes[0]


def test_recorded_replies_stand_in_where_nothing_is_known():
    data = dataset([Trace(prompt="a", reasoning="2+2=<<2+2=4>>4", answer="4")])
    assert (data.rows[0].expected, data.rows[0].gold_reasoning) == ("4", "2+2=4")
    assert "recorded answers" in data.notes[0]


def test_a_session_is_one_unit():
    rows = dataset([replace(t, session=f"s{n % 3}") for n, t in enumerate(sums(12))]).rows
    assert len({row.unit for row in rows}) == 3


def test_the_lab_suite_varies_one_thing_at_a_time():
    traces = [trace for _, trace in lab_rows(50, 0)]
    for column, usual, variants in ((None, 4, "letters"), ("steps", 2, "step")):
        data = dataset(traces, length_column=column)
        on_axis = {row.task for row in data.rows if row.length is not None} - {"in distribution"}
        assert data.usual_length == usual
        assert on_axis
        assert all(task[0].isdigit() and variants in task for task in on_axis)
    copied = {each.row.task for each in questions_for(data.rows, Plan()) if each.change}
    assert copied == {"in distribution"}


def test_a_rows_copies_stay_the_same_when_the_data_grows():
    def calls(count):
        return {q.call(Prompting()) for q in questions_for(dataset(sums(count)).rows, Plan())}

    assert len(calls(10)) > 50
    assert calls(10) < calls(20)


def test_noise_leaves_the_template_and_system_prompt_alone():
    prompting = Prompting("Be {brief}.\n{{ prompt }}\nA:", "You know {context}.")
    rows = dataset([replace(sums(1)[0], context="Ann")]).rows
    for question in questions_for(rows, Plan(noise_rates=(1,))):
        call = question.call(prompting)
        assert (call.prompt, call.system) == (
            f"Be {{brief}}.\n{question.prompt}\nA:",
            "You know Ann.",
        )


@pytest.mark.parametrize(
    "make",
    [
        lambda: Plan(kinds=("cut",)),
        lambda: Plan(noise_rates=(float("nan"),)),
        lambda: Limits(min_accuracy=float("nan")),
        lambda: Prompting("No place for it"),
        lambda: styles_of(["loud"], []),
        lambda: styles_of([], ["a=One", "a=Two"]),
        lambda: dataset([Trace(prompt="Nothing to compare with")]),
        lambda: dataset(sums(3), length_column="task"),
    ],
)
def test_what_cannot_be_planned_is_refused(make):
    with pytest.raises(InputError):
        make()


def question(expected, gold=None, prompt="What is it?"):
    tags = {"gold_reasoning": gold} if gold else {}
    return Question(dataset([Trace(prompt=prompt, expected=expected, tags=tags)]).rows[0], Style())


@pytest.mark.parametrize(
    ("answer", "finish", "right"),
    [
        ("$18.00", "stop", True),
        ("9 eggs at $2 each make 18 dollars.", "stop", True),
        ("18 eggs less 9 leaves 9.", "stop", False),
        ("First, 9 and 9 make 18", "length", False),
        ("It is not 18", "stop", False),
        ("", "stop", False),
    ],
)
def test_answers_are_read_as_what_they_are(answer, finish, right):
    found = graded(question("18"), answer, finish_reason=finish)
    assert (found.right, found.parts["answer"].exact_match) == (right, 0)


def test_a_list_must_be_in_order_and_a_sentence_need_not():
    listed = question("ant bee cat dog elk")
    assert graded(listed, "Ant, bee, cat, dog, elk").right
    assert not graded(listed, "ant cat bee dog elk").right
    assert not graded(listed, "ant bee cat dog").right
    assert graded(
        question("Reset the password in Settings"), "In Settings reset the password"
    ).right


def test_a_moved_option_is_read_by_its_old_label():
    rows = [question("A", prompt="Capital of Italy?\nA) Rome\nB) Oslo").row]
    _, moved = questions_for(rows, Plan(kinds=("option_order",)))
    assert (graded(moved, "B").right, graded(moved, "A").right) == (True, False)


@pytest.mark.parametrize(
    ("gold", "reasoning", "flawed"),
    [
        (None, "We have 7 * 8 = 54, and take 18.", True),
        ("Twice 9 is 18.", "Add 9 to 9.", False),
        ("2 * 9 = 18", "9 + 9 = 18", False),
        ("N C C Y [F2]", "NCCY [F2]", False),
        ("N C C Y [F2]", "P P L A [F1]", True),
    ],
)
def test_reasoning_is_wrong_only_where_that_can_be_shown(gold, reasoning, flawed):
    assert bool(graded(question("18", gold), "18", reasoning=reasoning).flaw) == flawed
    assert graded(question("18", gold), "19", reasoning=reasoning).flaw is None


def test_hidden_reasoning_is_not_scored_but_absent_reasoning_is():
    asked = question("18", "Twice 9 is 18.")
    assert set(graded(asked, "18", reasoning_kind="hidden").parts) == {"answer"}
    assert graded(asked, "18").parts["reasoning"].edit_distance == 1
