"""A real chat model behind a real OpenAI-compatible server, on loopback."""

import importlib.util
from dataclasses import dataclass

import httpx
import pytest

from tests.processes import Port, Process, wait_for

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

_running = {}


@dataclass(frozen=True)
class ChatModel:
    url: str
    model: str = MODEL


@pytest.fixture(scope="session")
def chat_model(tmp_path_factory):
    """Each module that imports a fixture gets its own, so they share the server by hand."""
    if _running:
        yield _running["server"]
        return
    if not all(map(importlib.util.find_spec, ("transformers", "accelerate", "torch", "openai"))):
        pytest.skip("needs transformers, accelerate, torch and openai to serve a chat model")
    log = tmp_path_factory.mktemp("chat_model") / "server.log"
    quiet = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    with Port() as port:
        command = f"-m transformers.cli.transformers serve {MODEL} --device cpu --dtype float32"
        address = f"--host 127.0.0.1 --port {port.number}"
        with Process(log, *command.split(), *address.split(), env=quiet) as server:
            wait_for(lambda: _is_ready(server, port), "the chat model", seconds=280, pause=0.5)
            _running["server"] = ChatModel(f"{port.url}/v1")
            yield _running["server"]
            _running.clear()


def _is_ready(server, port):
    assert server.running, server.output
    try:
        return httpx.get(f"{port.url}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False
