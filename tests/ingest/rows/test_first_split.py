"""A reply that 0.1.0 kept whole, and that is split now, is not stored a second time."""

import json

import pytest

from oodguard import Trace
from oodguard._ingest.rows.ids import content_of
from oodguard.connectors import MessageReader
from tests import seams
from tests.connectors.formats.samples import TIME
from tests.connectors.logs import lines, write

MARKED = "◁think▷Add.◁/think▷4"
PARSED = {"rationale": "Add.", "total": 4}
CHAT = [{"role": "user", "content": "Sum?"}, {"role": "assistant", "content": MARKED}]


@pytest.mark.parametrize(
    ("row", "as_it_was"),
    [
        ({"response": MARKED}, {"answer": MARKED}),
        ({"response": {"choices": [{"message": CHAT[1]}]}}, {"answer": MARKED}),
        ({"prompt": CHAT}, {"answer": MARKED}),
        ({"response": PARSED}, {"answer": json.dumps(PARSED)}),
        ({"response": {"explanation": "Add.", "answer": 4}}, {"answer": "4"}),
        (
            {"response": "<think>Add.</think><response>4</response>"},
            {"reasoning": "Add.", "answer": "<response>4</response>"},
        ),
    ],
)
def test_its_row_is_still_known(run, workspace, tmp_path, row, as_it_was):
    row = {"id": "1", "time": TIME.isoformat(), "prompt": "Sum?"} | row
    old = Trace(id="1", time=TIME, prompt="Sum?", **as_it_was).to_dict()
    for name, each in {"old": old, "log": row}.items():
        assert run("ingest", write(tmp_path / name, lines(each))).code == 0
    assert [call.answer for call in seams.stored(workspace)] == [as_it_was["answer"]]
    [read] = MessageReader().rows(lines(row), "inbox")
    assert (read.reasoning, read.answer) == ("Add.", "4")


WORKED = "First add 2 and 2.\nSo the answer is 4."
SPLIT = {"reasoning": "First add 2 and 2.", "answer": "4"}


@pytest.mark.parametrize(
    ("row", "as_it_was"),
    [
        ({"response": {"text": "4", "stop_reason": "end_turn"}}, {"answer": "4"}),
        ({"response": {"text": WORKED, "stop_reason": "length"}}, SPLIT),
        ({"response": WORKED, "finish_reason": "repetition"}, SPLIT),
        ({"response": {"text": WORKED}, "finish_reason": "length"}, SPLIT),
    ],
)
def test_an_ending_that_is_understood_since_leaves_a_row_its_id(row, as_it_was):
    [read] = MessageReader().rows(lines({"prompt": "Sum?"} | row), "inbox")
    old = Trace(prompt="Sum?", finish_reason=row.get("finish_reason"), **as_it_was)
    assert content_of(read) == content_of(old)
