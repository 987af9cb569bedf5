"""One pass through everything that a program can call, leaving a row in every table.

It notes the shape of each reply, for the pinned surface. Its folder is what a release keeps.
"""

import io
import json
import os
import shlex
import sys
from collections import defaultdict
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import typer
from prometheus_client.parser import text_string_to_metric_families

import oodguard
from oodguard._admin.logins import sign_in
from oodguard._cli.main import cli, main
from oodguard._sdk.wire import drops_record
from tests import seams, traffic
from tests.incidents.servers import http_receiver

ROOT_COMMAND = typer.main.get_command(cli)
PASSWORD = "correct horse battery"
SETTINGS = """\
public_url = "https://oodguard.example.com"

[alerts.channels.hook]
type = "webhook"
url = "https://automation.example.com/oodguard"
secret = "an example secret"
severities = ["page", "ticket", "report"]

[targets.adder]
type = "python"
function = "tests.promises.model:answer"
daily_calls = 100_000
daily_tokens = 1_000_000_000

[probes]
apps = { default = "adder" }
repeats = 2
baseline_rows = 20
daily_set = 10

[connectors.log]
type = "follow"
app = "other"
path = "followed.jsonl"

[privacy]
retention_days = 36500

[privacy.patterns]
order = 'ORD-\\d{8}'
"""

# These are keyed by users' data, but for an assessment, whose keys `score` shows.
_NOT_ENTERED = {"assessment", "details", "facts", "files", "involved", "tags"}
_JSON_TYPES = {
    dict: "object",
    list: "array",
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    type(None): "null",
}


class Tour:
    def __init__(self, folder: Path):
        self.folder = folder
        self.shapes = defaultdict(set)
        """The paths to every key that each command, metric or message gave."""
        self.types = set()
        """The source, path and JSON type of every value that a command or message gave."""
        self.token = None

    def take(self):
        with pytest.MonkeyPatch.context() as patch, http_receiver() as hook:
            enter(self.folder, patch)
            patch.setenv("OODGUARD_ALERTS__CHANNELS__HOOK__URL", hook.url)
            self._patch = patch
            self._write_files()
            self._score_logs()
            self._watch_traffic()
            self._find_wrong_answers()
            self._decide_what_to_do()
            self._call_the_api()
            self._administer()
            self._leave_work_undone()
        for request in hook.received:
            self._note("webhook", request.json)
        return self

    def run(self, line, stdin=""):
        words = shlex.split(line)
        self._patch.setattr(sys, "stdin", io.StringIO(stdin))
        replies = run_json(*words)
        for reply in replies:
            self._note(f"oodguard {command_of(words)}", reply)
        return replies[0] if replies else None

    def _note(self, source, reply):
        found = list(values(reply))
        self.shapes[source] |= {path for path, _ in found if path and not path.endswith("[]")}
        self.types |= {(source, path or ".", _JSON_TYPES[type(value)]) for path, value in found}

    def _write_files(self):
        Path("home").mkdir()
        Path("home/oodguard.toml").write_text(SETTINGS)
        start = datetime.now(UTC) - timedelta(hours=3)
        today = [
            replace(trace, time=start + timedelta(seconds=30 * n), user=f"u{n % 40}", model="m1")
            for n, trace in enumerate(_judged(160) + _collapsed(60))
        ]
        traffic.write_log(Path("usual.jsonl"), traffic.usual(200, seed=1))
        traffic.write_log(Path("today.jsonl"), today)
        traffic.write_log(Path("cases.jsonl"), map(_as_case, traffic.usual(30, seed=5)))
        traffic.write_log(Path("leaver.jsonl"), traffic.usual(3, seed=6, user="leaver"))
        traffic.write_log(Path("followed.jsonl"), traffic.usual(3, seed=7))
        Path("brief.txt").write_text("Be brief.")
        Path("broken.jsonl").write_text('{"prompt": "How many now?"}\n{"prompt": \n')

    def _score_logs(self):
        self.run("baseline fit usual.jsonl")
        # This one is stricter, so its preview has traces that it starts to flag.
        self.run("baseline fit --exclude 1-0 --flag-rate 0.1 --candidate")
        self.run("score today.jsonl")
        self.run("drift today.jsonl --level 0.05")
        self.run("backtest today.jsonl")
        self.run("drill --fault failures --fault loop")
        self.run("ingest today.jsonl")
        self.run("ingest broken.jsonl")
        for line in ("list", "show", "preview", "use 2", "rollback"):
            self.run(f"baseline {line}")
        self.run("rescore")
        # This one takes the collapse for usual, so its preview has traces that it stops flagging.
        self.run("baseline fit today.jsonl --candidate")
        self.run("baseline preview")
        for line in ("list", "retry", "clear"):
            self.run(f"rejected {line}")
        self.run("ingest broken.jsonl --app other")
        self.run("ingest leaver.jsonl")
        self.run("forget --user leaver")
        self.run("forget --user leaver --yes")

    def _watch_traffic(self):
        self.run("deploy mark v2 --time 100m --note 'a shorter template'")
        self.run("deploy list")
        _ask("Ana has 3 pens and buys 4 more. How many now?")
        self.run("worker --once")
        for line in ("list", "show 1", "ack 1", "silence 1", "resolve 1"):
            self.run(f"incident {line}")
        for line in ("test", "list", "retry"):
            self.run(f"alert {line}")
        for line in ("--send", "list", "show 1"):
            self.run(f"report {line}")
        for line in ("status", "doctor", "export"):
            self.run(line)

    def _find_wrong_answers(self):
        self.run("review list")
        self.run("review assign --to ana")
        item = self.run("review next --as ana")["item"]
        self.run(f"review verdict {item} --as ana --right")
        self.run("review undo --as ana")
        self.run(f"review verdict {item} --as ana --wrong --answer 7 --note 'off by one'")
        self.run(f"review history {item}")
        self.run("review estimates")
        self.run("risk fit")
        self.run("risk list")
        self.run("probe --target adder --limit 2 --dry-run")
        self.run("probe --target adder --limit 2")
        self.run("score today.jsonl --flagged --second-opinion adder")
        self.run("feedback --trace yet-to-come --score helpful=0.5")
        self.run("judge task_done --target tests.promises.model:approve --limit 2 --dry-run")
        self.run("judge task_done --target tests.promises.model:approve --limit 2")
        self.run("audit cases.jsonl --target adder --format-rows 5 --dry-run")
        self.run("audit cases.jsonl --target adder --format-rows 5 --against-system-file brief.txt")

    def _decide_what_to_do(self):
        traffic.write_log(Path("trial.jsonl"), _trial())
        self.run("ingest trial.jsonl --app trial")
        self.run("advise --app trial")
        self.run("route replay --app trial")
        for trace in traffic.usual(6, seed=10):
            _ask(trace.prompt, oodguard.route(trace.prompt, modes=["cot", "direct"], timeout=120))
            oodguard.feedback(oodguard.last_trace_id(), correct=True)
        self.run("worker --once")
        self.run("route show")
        self.run("dataset patch patch --any-verdict --style direct")
        self.run("dataset distill distill.jsonl --app trial")
        self.run("dataset regression regression.jsonl")
        self.run("forget --user u1")

    def _call_the_api(self):
        scopes = ["ingest", "check", "feedback", "review", "deploy", "metrics"]
        self.token = self.run(f"token create shop --scope {' --scope '.join(scopes)}")["token"]
        with (
            seams.open_workspace() as workspace,
            seams.api_client(workspace, self.token) as client,
        ):

            def post(path, body):
                client.post(path, json=body).raise_for_status()

            post("/v1/ingest", {"traces": [{"id": "t1", "prompt": "17 * 23?"}, 7]})
            post("/v1/check", {"prompt": traffic.ODD})
            post("/v1/feedback", {"verdicts": [{"trace_id": "t1", "correct": False}]})
            post("/v1/deploys", {"version": "v3"})
            post("/v1/drops", {"drops": [drops_record("default", "spool_full", 2).body]})
            for family in text_string_to_metric_families(client.get("/metrics").text):
                for sample in family.samples:
                    self.shapes[f"metric {sample.name}"] |= {family.type, *sample.labels}

    def _administer(self):
        self.run("token create old")
        self.run("token revoke old")
        self.run("token list")
        for name in ("ana", "bo"):
            self.run(f"account add {name} --role admin", PASSWORD)
        self.run("account password bo", PASSWORD)
        for line in ("role bo viewer", "unlock bo", "list", "remove bo"):
            self.run(f"account {line}")
        with seams.open_workspace() as workspace:
            sign_in(workspace, "ana", PASSWORD)
        self.run("activity")
        self.run("database migrate")
        self.run("database backup backup.db")
        with self._patch.context() as elsewhere:
            elsewhere.setenv("OODGUARD_DATABASE_URL", "sqlite:///restored.db")
            self.run("database restore backup.db")

    def _leave_work_undone(self):
        """An upgrade finds traces that wait to be scored, and calls still in the spool."""
        traffic.write_log(Path("late.jsonl"), traffic.usual(3, seed=8))
        self.run("ingest late.jsonl --no-score")
        with oodguard.context(session="s1", user="u1", tags={"plan": "pro"}):
            _ask("Bo has 5 eggs and finds 6 more. How many now?")
        oodguard.feedback(oodguard.last_trace_id(), correct=True)
        with pytest.warns(UserWarning, match="small"):
            oodguard.Baseline.fit(traffic.usual(60, seed=1)).save("notebook.baseline")


def enter(folder, patch):
    for name in [name for name in os.environ if name.startswith("OODGUARD_")]:
        patch.delenv(name)
    patch.chdir(folder)
    patch.setenv("OODGUARD_HOME", str(folder / "home"))
    patch.setenv("LOGNAME", "operator")


def run_json(*words):
    out, err = io.TextIOWrapper(io.BytesIO(), write_through=True), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as stop:
        main([*words, "--json"])
    assert stop.value.code in (0, None, 1, 3), f"{words}\n{err.getvalue()}"
    return [json.loads(line) for line in out.buffer.getvalue().splitlines()]


def command_of(words):
    command, depth = ROOT_COMMAND, 0
    while depth < len(words) and words[depth] in getattr(command, "commands", ()):
        command, depth = command.commands[words[depth]], depth + 1
    return " ".join(words[:depth])


def values(value, path="", enter=True):
    """Each value at every depth, by its path as jq writes it: `.reasons[].code`."""
    yield path, value
    if enter and isinstance(value, dict):
        for key, item in value.items():
            yield from values(item, f"{path}.{key}", key not in _NOT_ENTERED)
    elif enter and isinstance(value, list):
        for item in value:
            yield from values(item, f"{path}[]")


@oodguard.watch
def _ask(question, mode=None):
    return "<think>Add the two numbers.</think>11"


def _judged(count):
    """Every fifth answer is wrong, and says so by a false step."""
    return [
        replace(trace, correct=True)
        if n % 5
        else replace(trace, reasoning=f"{trace.reasoning} So 2 + 2 = 5.", correct=False)
        for n, trace in enumerate(traffic.usual(count, seed=2))
    ]


def _collapsed(count):
    # The riskiest of all, so that the queue groups them whatever is left of its budget.
    risky = {"prompt": traffic.ODD, "reasoning": "So 2 + 2 = 5.", "answer": "5"}
    odd = [oodguard.Trace(id=f"odd-{n}", **risky) for n in range(12)]
    odd.append(oodguard.Trace(prompt=traffic.ODD.lower() * 2, answer="0", expected="1"))
    return odd + traffic.usual(count, seed=3, reasoning="Add.")


def _as_case(trace):
    return oodguard.Trace(id=trace.id, prompt=trace.prompt, expected=trace.answer)


def _trial():
    """Each prompt in two modes, under two personas, with reasoning that uses the context."""
    for n, trace in enumerate(traffic.usual(120, seed=4)):
        hobby = f"{traffic.NAMES[n % 12]}ville {traffic.THINGS[n % 9]}club"
        known = replace(
            trace,
            context=f"Member of the {hobby}.",
            persona=("kind", "strict")[n % 2],
            user=f"t{n}",
            tags={"task": ("small", "large")[int(trace.answer) > 60]},
        )
        reasoning = f"They are in the {hobby}. {trace.reasoning}{' Check it.' * (n % 7)}"
        yield replace(known, mode="cot", reasoning=reasoning, correct=n % 10 > 0)
        yield replace(
            known, mode="direct", reasoning=None, reasoning_kind="none", correct=n % 3 > 0
        )
