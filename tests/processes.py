"""Real oodguard processes on loopback, for tests and benchmarks to start, kill and restart."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self, TypeVar

import httpx

T = TypeVar("T")

RUN_API = """
from oodguard._core.logs import log_to_stderr
from oodguard._server.run import run_api
from oodguard._core.settings.settings import load_settings
from oodguard._wiring import workspace_for

log_to_stderr()
with workspace_for(load_settings()) as workspace:
    run_api(workspace)
"""


def wait_for(condition: Callable[[], T], what: str, seconds: float = 180, pause: float = 0.05) -> T:
    """The condition's first true value. The limit is generous, for the sake of loaded machines."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what}")
        time.sleep(pause)
    return value


class Port:
    """A loopback port that refuses connections until a server takes it, and that no other gets.

    Linux lets a second socket with SO_REUSEADDR bind beside one that is not listening.
    """

    def __init__(self) -> None:
        self._socket = socket.socket()
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._socket.bind(("127.0.0.1", 0))
        self.number: int = self._socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.number}"
        if sys.platform != "linux":
            self.close()

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Process:
    """Python or another program, in a process group of its own, writing to `log`."""

    def __init__(
        self,
        log: Path,
        *arguments: str,
        env: Mapping[str, str] | None = None,
        program: Path | str = sys.executable,
        user: str | None = None,
    ) -> None:
        self._log, self._user = log, user
        self._command = [str(program), *arguments]
        self._env = {**os.environ, **(env or {})}
        self._popen: subprocess.Popen[bytes] | None = None

    def start(self) -> Self:
        """Also starts it again after it has ended."""
        with self._log.open("ab") as log:
            self._popen = subprocess.Popen(
                self._command,
                env=self._env,
                user=self._user,
                cwd="/" if self._user else None,  # That user may have no access to ours.
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self

    @property
    def pid(self) -> int:
        assert self._popen, "it was never started"
        return self._popen.pid

    @property
    def running(self) -> bool:
        return self._popen is not None and self._popen.poll() is None

    @property
    def output(self) -> str:
        return self._log.read_text(errors="replace")

    def wait(self, seconds: float = 180) -> int:
        assert self._popen, "it was never started"
        return self._popen.wait(seconds)

    def stop(self) -> int:
        """SIGTERM, then its exit code."""
        assert self._popen, "it was never started"
        self._popen.terminate()
        return self.wait()

    def kill(self) -> None:
        """kill -9, of it and of its group."""
        if self._popen and self.running:
            with suppress(ProcessLookupError):
                os.killpg(self._popen.pid, signal.SIGKILL)
            self._popen.wait()

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_: object) -> None:
        self.kill()


class Api(Process):
    """The API alone, or with `serve=True` all of `oodguard serve`. Starting waits until ready."""

    def __init__(
        self, log: Path, port: Port, *, serve: bool = False, env: Mapping[str, str] | None = None
    ) -> None:
        arguments = ("-m", "oodguard", "serve") if serve else ("-c", RUN_API)
        address = {"OODGUARD_SERVER__PORT": str(port.number), "OODGUARD_DASHBOARD__PORT": "0"}
        super().__init__(log, *arguments, env={**(env or {}), **address})
        self.url = port.url

    def start(self) -> Self:
        super().start()
        wait_for(self._ready, "the API to be ready")
        return self

    def _ready(self) -> bool:
        assert self.running, self.output
        try:
            with _CLIENT.stream("GET", f"{self.url}/readyz") as reply:
                return reply.is_success
        except httpx.TransportError:
            return False


def worker(log: Path, env: Mapping[str, str] | None = None) -> Process:
    return Process(log, "-m", "oodguard", "worker", env=env)


_CLIENT = httpx.Client(trust_env=False)
