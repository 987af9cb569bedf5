"""What a service needs of the package: no dependencies, no side effects, and its types."""

import ast
import subprocess
import sys
from pathlib import Path

import oodguard
from tests.sdk.support import ASK, PATIENCE, only_trace, run_script

ROOT = Path(oodguard.__file__).parents[1]
BARE = {"flags": ["-S", "-I"]}
FIND_IT = f"import sys; sys.path.insert(0, {str(ROOT)!r})"


def test_the_sdk_imports_only_the_standard_library():
    files = [
        path for name in ("_sdk", "_trace") for path in (ROOT / "oodguard" / name).rglob("*.py")
    ]
    nodes = [node for path in files for node in ast.walk(ast.parse(path.read_bytes()))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {each.name for node in nodes if isinstance(node, ast.Import) for each in node.names}
    assert {name.partition(".")[0] for name in modules} - sys.stdlib_module_names == {"oodguard"}


def test_the_standard_library_is_enough_to_ship(server):
    run_script(
        FIND_IT,
        ASK,
        f"""
        with oodguard.context(session="s1"):
            ask("Why?")
        oodguard.feedback(oodguard.last_trace_id(), correct=True)
        assert oodguard.flush({PATIENCE})
        """,
        **BARE,
    )
    assert (server.prompts(), len(server.received("verdicts"))) == (["Why?"], 1)


def test_a_local_check_without_the_dependencies_fails_open_and_says_why():
    done = run_script(FIND_IT, "import oodguard; print(oodguard.check('Why?').flagged)", **BARE)
    assert done.stdout == "False\n"
    assert "Set OODGUARD_URL, or install" in done.stderr


def test_importing_and_decorating_start_nothing(server, home):
    run_script(
        "import sys; sys.addaudithook(lambda event, _: event.startswith('socket') and sys.exit(9))",
        ASK,
        "import threading; assert threading.active_count() == 1",
    )
    assert not home.exists()


def test_a_platform_with_no_fcntl_and_no_fork():
    run_script(
        """
        import hashlib, inspect, logging, os, pathlib, random, sys, types
        sys.platform = "win32"
        sys.modules["fcntl"] = None
        sys.modules["msvcrt"] = types.SimpleNamespace(LK_NBLCK=2, LK_UNLCK=0, locking=lambda *_: 0)
        del os.fork, os.register_at_fork
        """,
        ASK,
        "ask('Why?')",
    )
    assert only_trace().prompt == "Why?"


def test_every_public_name_is_there():
    assert all(getattr(oodguard, name) for name in oodguard.__all__)
    assert set(oodguard.__all__) <= set(dir(oodguard))
    assert not hasattr(oodguard, "missing")


TYPED = """
from collections.abc import AsyncIterator, Iterator
from typing import assert_type
import oodguard

@oodguard.watch
def ask(question: str, *, retries: int = 1) -> float: return 1

@oodguard.watch(app="a", fallback=ask)
async def later(question: str) -> bytes: return b""

@oodguard.watch()
async def chunks(question: str) -> AsyncIterator[str]: yield ""

class Bot:
    @oodguard.watch
    def pieces(self, question: str) -> Iterator[int]: yield 1
    @classmethod
    @oodguard.watch(sample=0.5)
    def make(cls, question: str) -> "Bot": return cls()

async def main() -> None:
    assert_type(ask("q", retries=2), float)
    assert_type(await later("q"), bytes)
    assert_type(chunks("q"), AsyncIterator[str])
    assert_type(Bot.make("q").pieces("q"), Iterator[int])
    assert_type(oodguard.check("q").flagged, bool)
    # Under --strict, an ignore that silences nothing is an error.
    ask(1)  # type: ignore[arg-type]
    await later("q", extra=1)  # type: ignore[call-arg]
    oodguard.missing  # type: ignore[attr-defined]
"""


def test_types_are_preserved_for_the_callers_checker(tmp_path):
    (tmp_path / "service.py").write_text(TYPED)
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nstrict = true\nmypy_path = {ROOT}\nfollow_imports = silent\n"
        "[mypy-oodguard._notebook,oodguard._sdk.local]\nfollow_imports = skip\n"
    )
    command = [sys.executable, "-m", "mypy", "service.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
