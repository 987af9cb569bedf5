"""Runs each page's shell and Python examples in order, as a reader would."""

import io
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.docs import stage
from tests.docs.pages import PAGES, blocks
from tests.evals.targets.server import FakeModel
from tests.processes import Api, Port, Process, wait_for

NOT_RUN = re.compile(
    r"(make|pip|hf download|python -m (benchmarks|tests))\b"  # Set-up, or minutes of work.
    r"|docker "  # tests/test_compose.py runs the same commands as plain processes.
    r"|oodguard (demo|lab)\s*(#|$)"  # They take a minute, and have tests of their own.
    r"|export RAY_ADDRESS|.* --engine ray"  # tests/engines runs these on a cluster of its own.
    r"|export OODGUARD_EMBEDDING__MODEL=/path"
)
OTHER_PROGRAMS = """
kubectl() { cat today.jsonl; }
git() { echo 'Answer this: {prompt}'; }
"""
TYPED = "quite a long password\n"  # Its first letter also quits a review.
KEEPS_RUNNING = re.compile(r"oodguard (serve|worker(?! --once))")
NEEDS_A_SHELL = re.compile(r"^(?!oodguard )|[|<>$]")


class Reader:
    """A terminal and a Python prompt. Hosts in the examples are swapped for ones on loopback."""

    def __init__(self, request, stack, model, port):
        self._request, self._stack, self._model, self._port = request, stack, model, port
        self._patch, self._run = map(request.getfixturevalue, ("monkeypatch", "run"))
        self._names = stage.names(model)
        self._serving = False

    def run_python(self, text):
        exec(compile(self._on_loopback(text), "example", "exec"), self._names)

    def run_shell(self, text):
        for line in text.replace("\\\n", " ").splitlines():
            if line.strip() and not line.startswith("#") and not NOT_RUN.match(line):
                self._type(self._on_loopback(line))

    def _on_loopback(self, text):
        if "db.example.com" in text:
            text = re.sub(r"postgresql://\S+", self._request.getfixturevalue("postgres_url"), text)
        text = text.replace("http://localhost:8000/v1", self._model.url)
        text = text.replace("http://127.0.0.1:8318", self._port.url)
        text = re.sub(r"--target (openai|anthropic):\S+", "--target prod", text)
        text = text.replace("oodguard audit ", "oodguard audit --rows 8 ")  # For speed alone.
        assert not re.search(r"://(?![\w@]*127\.0\.0\.1)", text.partition(" #")[0]), text
        return text

    def _type(self, line):
        if KEEPS_RUNNING.match(line):
            self._start(shlex.split(line, comments=True))
        elif NEEDS_A_SHELL.search(line):
            self._in_bash(line)
        else:
            # In this process, which saves loading the model for each line.
            self._patch.setattr(sys, "stdin", io.StringIO(TYPED))
            result = self._run(*shlex.split(line, comments=True)[1:])
            assert result.code != 2, f"{line}\n{result.err}"

    def _start(self, words):
        process = self._stack.enter_context(Process(Path(f"{words[-1]}.log"), "-m", *words))
        wait_for(lambda: " INFO " in process.output or not process.running, f"{words} to start")
        assert process.stop() == 0, process.output

    def _in_bash(self, line):
        if line.startswith("curl "):
            if not shutil.which("curl"):
                pytest.skip("needs curl on the PATH")
            line = line.replace("curl ", "curl --fail-with-body --noproxy '*' ", 1)
            self._serving = self._serving or self._stack.enter_context(
                Api(Path("api.log"), self._port)
            )
        script = f"set -o pipefail{OTHER_PROGRAMS}{line}\ncode=$?; env -0 > .variables; exit $code"
        done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, input="")
        findings = (1, 3) if line.startswith("oodguard") else ()
        assert done.returncode in (0, *findings), f"{line}\n{done.stdout}{done.stderr}"
        assert "Traceback" not in done.stderr, done.stderr
        for variable in Path(".variables").read_text().split("\0"):
            if variable.startswith("OODGUARD_"):
                self._patch.setenv(*variable.split("=", 1))


@pytest.fixture(scope="session")
def readers_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    stage.build(folder)
    return folder


@pytest.fixture
def reader(readers_folder, tmp_path, monkeypatch, request):
    shutil.copytree(readers_folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    with FakeModel() as model, Port() as port, ExitStack() as stack:
        monkeypatch.setenv("OODGUARD_SERVER__PORT", str(port.number))
        monkeypatch.setenv("OODGUARD_DASHBOARD__PORT", "0")
        Path("home/oodguard.toml").write_text(stage.settings(model))
        yield Reader(request, stack, model, port)


@pytest.mark.slow
@pytest.mark.xdist_group("examples")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "sh", "python")], ids=lambda page: page.name
)
def test_the_examples_run(page, reader):
    # tests/frameworks runs those recipes, where the frameworks are already imported.
    languages = ["sh"] if page.name == "integrations.md" else ["sh", "python"]
    for language, text in blocks(page, *languages):
        (reader.run_shell if language == "sh" else reader.run_python)(text)


@pytest.mark.slow
@pytest.mark.xdist_group("examples")
@pytest.mark.parametrize("line", ["oodguard score nowhere.jsonl", "oodguard export --no | cat"])
def test_a_broken_example_fails(line, reader):
    with pytest.raises(AssertionError, match="oodguard"):
        reader.run_shell(line)


def test_no_example_hides_under_another_language():
    assert [page.name for page in PAGES if blocks(page, "bash", "console", "py", "shell")] == []
