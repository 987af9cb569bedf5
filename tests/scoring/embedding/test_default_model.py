import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from oodguard._scoring.embedding import default_model, loading
from oodguard._scoring.embedding.default_model import NETWORK_FILE, TOKENIZER_FILE, pinned_file
from oodguard._scoring.embedding.loading import load_embedder
from oodguard._scoring.embedding.onnx_model import usable_cores
from oodguard._trace.errors import InputError, MissingExtraError


def test_the_fingerprint_still_means_the_same_vectors(full):
    assert default_model.gives_default_vectors(full)


def test_it_is_loaded_once(embedder):
    assert load_embedder(default_model.NAME, device="auto") is embedder


@pytest.mark.parametrize(("flat", "precision"), [(False, "int8"), (True, "full")])
def test_a_folder_is_the_same_model(folder, flat, precision):
    embedder = load_embedder(precision=precision)
    if flat:
        (folder / NETWORK_FILE).rename(folder / "model.onnx")
    local = load_embedder(str(folder), precision=precision)
    assert (local.name, local.fingerprint) == (str(folder), embedder.fingerprint)
    np.testing.assert_allclose(local.embed(["hello"]), embedder.embed(["hello"]), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "change", "complaint"),
    [
        (NETWORK_FILE, None, "has no onnx/model.onnx"),
        (TOKENIZER_FILE, None, "has no tokenizer.json"),
        (NETWORK_FILE, lambda data: data[:1000], "is damaged"),
        (TOKENIZER_FILE, lambda data: data[:1000], "is damaged"),
        (
            TOKENIZER_FILE,
            lambda data: data.replace(b'"lowercase": true', b'"lowercase": false'),
            "holds another model",
        ),
    ],
)
def test_a_bad_folder_is_refused(folder, name, change, complaint):
    (folder / name).unlink()
    if change:
        (folder / name).write_bytes(change(pinned_file(name).read_bytes()))
    with pytest.raises(InputError, match=complaint):
        load_embedder(str(folder))


@pytest.mark.parametrize("path", ["", "./absent", "/absent/model", "~/absent", "a/b/c"])
def test_a_missing_folder_is_not_looked_for_on_the_hub(path):
    with pytest.raises(InputError, match="no model folder"):
        load_embedder(path)


def test_another_model_names_the_extra(monkeypatch):
    monkeypatch.setattr(loading, "find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match=r"\[models\]"):
        load_embedder("all-mpnet-base-v2")


def test_padding_does_not_hide_the_words(embedder):
    padded, plain = embedder.embed([" " * 50_000 + "hello there" + "\n" * 50_000, "hello there"])
    np.testing.assert_allclose(padded, plain, atol=1e-6)


def test_a_forked_child_embeds_and_exits():
    code = """
import os, signal, sys
from oodguard._scoring.embedding.loading import load_embedder

embedder = load_embedder(threads=2)
expected = embedder.embed(["hello"])
if os.fork() == 0:
    signal.alarm(60)
    sys.exit(0 if (embedder.embed(["hello"]) == expected).all() else 1)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_container_limit_bounds_the_threads(tmp_path):
    quota = tmp_path / "cpu.max"
    quota.write_text("50000 100000\n")
    assert usable_cores(quota) == 1
    quota.write_text("max 100000\n")
    assert usable_cores(quota) == usable_cores(tmp_path / "absent")


class Hub(BaseHTTPRequestHandler):
    """Serves `server.content` as every file."""

    def do_HEAD(self):
        self.server.agents.append(self.headers["User-Agent"])
        self.send_response(200)
        self.send_header("X-Repo-Commit", default_model.REVISION)
        self.send_header("ETag", hashlib.sha256(self.server.content).hexdigest())
        self.send_header("Content-Length", str(len(self.server.content)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.content, server.agents = pinned_file(TOKENIZER_FILE).read_bytes(), []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def fetch(hub, tmp_path):
    """Asks for the tokenizer in a new process, with its own cache and the local hub."""
    code = f"from {default_model.__name__} import *; print(pinned_file(TOKENIZER_FILE))"
    environment = {name: value for name, value in os.environ.items() if "HF_" not in name} | {
        "HF_HOME": str(tmp_path),
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "NO_PROXY": "127.0.0.1",
    }
    return lambda **more: subprocess.run(
        [sys.executable, "-c", code], env=environment | more, capture_output=True, text=True
    )


def test_it_is_downloaded_once_without_telemetry_and_again_if_damaged(hub, fetch, tmp_path):
    path = tmp_path / fetch().stdout.strip()
    assert hub.agents
    assert not any("torch/" in agent or "agent/" in agent for agent in hub.agents)

    hub.agents.clear()
    assert fetch().returncode == 0
    assert not hub.agents

    path.write_text("damaged")
    assert fetch().returncode == 0
    assert path.read_bytes() == hub.content


def test_a_file_with_the_wrong_checksum_is_refused(hub, fetch):
    hub.content = b"{}"
    assert "UnavailableError: tokenizer.json of all-MiniLM-L6-v2 arrived" in fetch().stderr


def test_offline_it_says_how_to_bring_the_model(fetch):
    complaint = fetch(HF_HUB_OFFLINE="1").stderr.partition("UnavailableError: ")[2]
    assert "hf download Xenova/all-MiniLM-L6-v2" in complaint
    assert "OODGUARD_EMBEDDING__MODEL" in complaint
