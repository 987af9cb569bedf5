"""A real Ray cluster on loopback, one process tree for each node, that connects to nothing else."""

import os
import secrets
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from oodguard._scoring.engines.ray_session import LOOPBACK, NO_TPU, QUIET, without_api_server
from tests.processes import Process, wait_for

LOGIN = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(16)}


class RayNode(Process):
    """A head, or with `head` a node that joins it. It has one CPU and knows no data folder."""

    def __init__(self, folder: Path, name: str, head: str = "") -> None:
        self._ready = folder / f"{name}.address"
        arguments = ("-m", __name__, str(folder), str(self._ready), head)
        env = QUIET | LOOPBACK | LOGIN | {"OODGUARD_HOME": str(folder / "unused")}
        super().__init__(folder / f"{name}.log", *arguments, env=env)

    @property
    def address(self) -> str:
        """The cluster's, once this node is up."""
        wait_for(lambda: self._ready.exists() or not self.running, "a Ray node")
        assert self.running, self.output
        return self._ready.read_text()

    def kill(self) -> None:
        import psutil

        # Ray's workers leave the process group.
        children = psutil.Process(self.pid).children(recursive=True) if self.running else []
        super().kill()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.send_signal(signal.SIGKILL)


def _serve(folder: str, ready: str, head: str) -> None:
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    # A dead node is noticed in seconds, and a process that has loaded the model is kept.
    config = {
        "health_check_period_ms": 1000,
        "health_check_initial_delay_ms": 0,
        "kill_idle_workers_interval_ms": 0,
    }
    parameters = RayParams(
        node_ip_address="127.0.0.1",
        gcs_address=head or None,
        temp_dir=folder,
        num_cpus=1,
        num_gpus=0,
        resources=NO_TPU,
        object_store_memory=200 * 2**20,
        include_dashboard=False,
        include_log_monitor=False,
        no_monitor=True,
        _system_config=None if head else config,
    )
    parent = os.getppid()
    with without_api_server():
        node = Node(parameters, head=not head)
    draft = Path(f"{ready}.draft")
    draft.write_text(node.gcs_address)
    draft.rename(ready)
    while os.getppid() == parent:
        time.sleep(1)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
