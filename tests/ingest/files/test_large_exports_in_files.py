"""An OTLP export is one line of a file, however many calls and photos it holds."""

import json

import pytest

from oodguard._ingest.rows import record
from tests.connectors.logs import lines, outline, rows_in, write
from tests.ingest.following.test_follow import Follower


def export(*prompts):
    def span(prompt):
        messages = json.dumps([{"role": "user", "parts": [{"type": "text", "content": prompt}]}])
        given = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": messages}
        return {"attributes": [{"key": k, "value": {"stringValue": v}} for k, v in given.items()]}

    return {"resourceSpans": [{"scopeSpans": [{"spans": [*map(span, prompts)]}]}]}


@pytest.mark.parametrize("before", [[], ["a"]])
def test_a_batch_with_photos_is_read_whole_unless_it_is_past_its_own_limit(
    before, tmp_path, monkeypatch
):
    photo = "data:image/jpeg;base64," + "A" * (record.LONGEST_ROW // 2)
    exports = [*map(export, before), export("b", photo, photo, "c"), export("d")]
    log = write(tmp_path / "spans.jsonl", lines(*exports))
    expected = [*before, "b", "[image]", "[image]", "c", "d"]
    assert outline(rows_in(log)) == Follower(log).news() == expected

    monkeypatch.setattr(record, "LONGEST_EXPORT", record.LONGEST_ROW + 50)
    assert outline(rows_in(log)) == Follower(log).news() == [*before, len(before) + 1, "d"]
