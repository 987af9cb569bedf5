"""Joining a Ray cluster, or starting a private one that talks to nothing but itself."""

import logging
import os
import secrets
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from oodguard._trace.errors import InputError, MissingExtraError, UnavailableError

log = logging.getLogger(__name__)

# A head node that is up accepts at once. Ray itself would go on trying for far longer.
_CONNECT_SECONDS = 5
_OR_LOCAL = "or unset RAY_ADDRESS to run on this machine alone."

# Ray reads these as it is imported, and the processes that it starts inherit them.
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Under `uv run` it would send the working directory to the nodes, logs and all.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
# Despite its name, on any system: listen on loopback, and do not ask for the route to 8.8.8.8.
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# Left to count TPUs itself, a node that has some asks the cloud's metadata service about them.
NO_TPU = {"TPU": 0}


@contextmanager
def ray_session() -> Iterator[None]:
    """On the cluster at RAY_ADDRESS. With none, on one that ends with the block."""
    if not find_spec("ray"):
        raise MissingExtraError("--engine ray", "ray")
    address = os.environ.get("RAY_ADDRESS") or "local"
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, QUIET | _environment_for(address)))
        import ray

        _tame_driver()
        # Private, and removed afterwards: spilled objects hold prompts.
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="ray"))
        stack.callback(ray.shutdown)
        if address == "local":
            _start(folder)
        else:
            _join(address)
        yield


@contextmanager
def without_api_server() -> Iterator[None]:
    """For starting a head node.

    Even with the dashboard and usage statistics off, this server asks three clouds' metadata
    services where it is. Ray has no switch for that, and Ray Data does not need the server.
    """
    with patch("ray._private.node.Node.start_api_server"):
        yield


def _tame_driver() -> None:
    """For good, since Ray's threads may outlive the session."""
    import ray.data
    from ray._private import auto_init_hook, ray_constants, worker

    # A stray call after the session would start another Ray, with all of its defaults.
    auto_init_hook.enable_auto_connect = False
    ray_constants.ENABLE_RAY_CLUSTER = False  # As `LOOPBACK` says, had Ray been imported before.
    # News of a dead node would go to standard output, among the results.
    worker.print_to_stdstream = _log_news
    logging.getLogger(ray.data.__name__).setLevel(logging.CRITICAL)


def _log_news(data: dict[str, Any], ignore_prefix: bool) -> None:
    for message in data["lines"]:
        log.warning("Ray: %s", repr(" ".join(message.split())[:300])[1:-1])


def _environment_for(address: str) -> dict[str, str]:
    """A driver takes its node's address, so even in a cluster it need not look for one."""
    if address != "local":
        return LOOPBACK
    # Without a token, anyone on this machine could run code in it. This one is never on disk.
    return LOOPBACK | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}


def _start(folder: str) -> None:
    import ray

    with without_api_server():
        ray.init(
            "local",
            resources=NO_TPU,
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.ERROR,
            _temp_dir=folder,
        )


def _join(address: str) -> None:
    """Ray would retry each of these faults for a minute or more."""
    import ray
    from ray._private import services

    try:
        found = services.get_ray_address_from_environment(address, None)
        socket.create_connection(_host_and_port(found), _CONNECT_SECONDS).close()
    except OSError as error:
        raise UnavailableError(
            f"No Ray cluster answers at RAY_ADDRESS={address} ({error.strerror or error}). "
            f"Start it, {_OR_LOCAL}"
        ) from None
    if not services.find_node_ids():
        raise UnavailableError(
            f"This machine is not a node of the Ray cluster at {address}. Join it with "
            f"`ray start --address={found} --num-cpus=0`, {_OR_LOCAL}"
        )
    try:
        ray.init(found, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ray.exceptions.RayError) as error:
        cause = error.__cause__ or error
        raise UnavailableError(f"Could not join the Ray cluster at {address}: {cause}") from None


def _host_and_port(address: str | None) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and not parts.path:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise InputError(
        "RAY_ADDRESS must be the head node's HOST:PORT, as in 10.0.0.1:6379, or 'auto'. "
        "Ray Data does not run through a ray:// or http:// address."
    )
