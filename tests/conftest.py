"""Fixtures that every test may use."""

import gzip
import json
import os
import shutil
import sys
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
import typer
from hypothesis import settings as hypothesis_settings

from tests.sampling import Sampler

SHARED = Path(__file__).parents[2] / "shared"
_MAIN = sys.modules["__main__"]
POSTGRES_URL = os.environ.get("TEST_POSTGRES_URL")

hypothesis_settings.register_profile(
    "quick", max_examples=50, deadline=None, derandomize=True, database=None
)
hypothesis_settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--sample", metavar="SEED", help="Run only a few tests of each file.")


def pytest_configure(config):
    if seed := config.getoption("sample"):
        config.pluginmanager.register(Sampler(seed))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip_in_ci((yield))


def _forbid_skip_in_ci(report):
    """CI installs everything, so only a GPU or the separately kept public data may be missing."""
    if report.skipped and os.environ.get("CI") == "true":
        reason = str(report.longrepr)
        if "GPU" not in reason and "../shared" not in reason:
            report.outcome, report.longrepr = "failed", f"Skipped in CI: {reason}"
    return report


def shared_path(name):
    """A path under ../shared. The test is skipped where it is absent."""
    path = SHARED / name
    if not path.exists():
        pytest.skip(f"needs the public test data in ../shared/{name}")
    return path


def shared_rows(dataset):
    with gzip.open(shared_path(f"data/{dataset}.jsonl.gz"), "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty data folder, so that no test reads or touches the developer's own."""
    for name in [name for name in os.environ if name.startswith("OODGUARD_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("OODGUARD_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(autouse=True)
def _own_main_module(monkeypatch):
    """Streamlit's AppTest leaves its page as `__main__`, which spawned processes would then run."""
    monkeypatch.setitem(sys.modules, "__main__", _MAIN)


@pytest.fixture(autouse=True)
def _no_waiting_choice(monkeypatch):
    """A router's choice that one test leaves unused would go to the next test's watched call."""
    from oodguard._sdk import pending_choices

    monkeypatch.setattr(pending_choices, "in_use", False)
    token = pending_choices._waiting.set(())
    yield
    pending_choices._waiting.reset(token)


@pytest.fixture(scope="session")
def embedder():
    from oodguard._scoring.embedding.loading import load_embedder

    return load_embedder()


@pytest.fixture
def hashed_words(monkeypatch):
    """Workspaces embed by hashing words, which is quick and knows no meaning."""
    from tests.scoring.hashed import HASHED

    monkeypatch.setattr("oodguard._core.workspace.Workspace.embedder", HASHED)


@contextmanager
def _new_postgres(like="template1"):
    if not POSTGRES_URL:
        pytest.skip("needs a PostgreSQL server: set TEST_POSTGRES_URL")
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(POSTGRES_URL, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE {like}")
        yield f"{POSTGRES_URL.rpartition('/')[0]}/{name}"
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def postgres_url():
    """A new, empty PostgreSQL database."""
    with _new_postgres() as url:
        yield url


# To migrate a new database takes longer than most tests do, so workspaces start from a copy.
@pytest.fixture(scope="session")
def _migrated_sqlite(tmp_path_factory):
    from oodguard._core.store.database import Database

    file = tmp_path_factory.mktemp("migrated") / "oodguard.db"
    Database(file).close()
    return file


@pytest.fixture(scope="session")
def _migrated_postgres():
    from oodguard._core.store.database import Database

    with _new_postgres() as url:
        Database(url).close()
        yield url.rpartition("/")[2]


@pytest.fixture
def workspace(home, _migrated_sqlite):
    """A workspace on SQLite."""
    from tests.seams import open_workspace

    if "OODGUARD_DATABASE_URL" not in os.environ and not (home / _migrated_sqlite.name).exists():
        home.mkdir(mode=0o700, exist_ok=True)
        shutil.copy(_migrated_sqlite, home)
    with open_workspace() as opened:
        yield opened


@pytest.fixture
def _on_postgres(_migrated_postgres, monkeypatch):
    with _new_postgres(like=_migrated_postgres) as url:
        monkeypatch.setenv("OODGUARD_DATABASE_URL", url)
        yield


@pytest.fixture(params=["sqlite", "postgres"])
def any_workspace(request, home):
    """A workspace on each database in turn. Commands and subprocesses use the same one."""
    if request.param == "postgres":
        request.getfixturevalue("_on_postgres")
    return request.getfixturevalue("workspace")


# Typer builds the whole command line anew for each run, which takes longer than most commands.
_get_command = cache(typer.main.get_command)


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def json_lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def run(capsys, monkeypatch):
    """Runs the real command line in this process: `run("score", path, "--json")`."""
    from oodguard._cli.main import main

    monkeypatch.setattr(typer.main, "get_command", _get_command)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        if stop.value.__cause__:  # A crash.
            raise stop.value.__cause__
        return Run(stop.value.code or 0, *capsys.readouterr())

    return run
