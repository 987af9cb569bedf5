"""What the manual takes for granted: a reader's logs, a data folder in use, and a model."""

import csv
import gzip
import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import openai
import pyarrow
import pyarrow.parquet

import oodguard
from oodguard._core.settings.settings import Settings
from oodguard._review import reviewing
from oodguard._scoring.assessing import score_pending
from oodguard._wiring import workspace_for
from tests import traffic
from tests.connectors.formats import samples

LOGS = ("last_week", "last_month", "today", "usual", "monday", "calls")
_USUAL, _ODD = 60, len(traffic.THINGS)


def build(folder):
    _write_logs(folder)
    (folder / "prompts").mkdir()
    (folder / "prompts/answer.txt").write_text("Work this out: {prompt}")
    with workspace_for(Settings(home=folder / "home")) as workspace:
        for app in ("default", "support"):
            traffic.fit(workspace, app)
            traffic.store(workspace, _judged_traffic(), app)
        score_pending(workspace)
        for key in range(_USUAL + 1, _USUAL + _ODD + 1):
            reviewing.give_verdict(workspace, key, "bo", correct=False, answer=f"{key} rows")


def settings(model):
    return "".join(
        f"targets.{name} = {{ url = {model.url!r}, model = {name!r}, calls_per_minute = 1e6 }}\n"
        for name in ("prod", "candidate", "tuned")
    )


def names(model):
    """What the Python examples use without defining it."""
    return {
        "__name__": "example",
        "oodguard": oodguard,
        "client": openai.OpenAI(base_url=model.url, api_key="none"),
        "hand_to_a_person": lambda question: "Someone will write to you.",
        "last_week": [trace.prompt for trace in traffic.usual(150)],
        "today": [trace.prompt for trace in traffic.usual(30, seed=1)],
    }


def _judged_traffic():
    start = datetime.now(UTC) - timedelta(hours=5)
    odd = [oodguard.Trace(prompt=f"{traffic.ODD} {word}", answer="?") for word in traffic.THINGS]
    usual = traffic.usual(_USUAL, seed=2, user="u1")
    calls = [replace(call, mode="cot" if n % 3 else "direct") for n, call in enumerate(usual)] + odd
    return [
        replace(call, time=start + timedelta(minutes=n), expected=call.answer if n % 4 else "0")
        for n, call in enumerate(calls)
    ]


def _write_logs(folder):
    for name in LOGS:
        size = 3 if name == "calls" else 120
        traffic.write_log(folder / f"{name}.jsonl", traffic.usual(size, seed=3))
    rows = [
        {"prompt": trace.prompt, "expected": trace.answer, "time": "2026-03-14T12:00:00Z"}
        for trace in traffic.usual(4, seed=4)
    ]
    files = {
        "cases.jsonl": rows,
        "chats.json": [[{"request": {"text": row["prompt"]}} for row in rows]],
        "batch_input.jsonl": [samples.BATCH_INPUT],
        "batch_output.jsonl": [samples.BATCH_OUTPUT],
    }
    for name, values in files.items():
        (folder / name).write_text("".join(json.dumps(value) + "\n" for value in values))
    for name in ("month.csv", "observations.csv", "tuesday.csv.gz"):
        with (gzip.open if name.endswith(".gz") else open)(folder / name, "wt") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), folder / "runs.parquet")
