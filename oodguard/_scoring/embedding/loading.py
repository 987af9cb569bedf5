"""Finds the embedder that a setting names."""

import os
import threading
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from oodguard._core.vectors import Embedder
from oodguard._scoring.embedding import default_model
from oodguard._scoring.embedding.default_model import NETWORK_FILE, TOKENIZER_FILE, pinned_file
from oodguard._scoring.embedding.onnx_model import onnx_encoder
from oodguard._trace.errors import InputError, MissingExtraError

_CPU_DEVICES = ("auto", "cpu")

# One for each process: a lock that was held at a fork would stay held in the child.
_locks: dict[int, threading.Lock] = {}


def load_embedder(
    model: str = default_model.NAME, *, device: str = "auto", threads: int | None = None
) -> Embedder:
    """The default model, a folder, or a sentence-transformers model by name. Loaded once."""
    with _locks.setdefault(os.getpid(), threading.Lock()):
        return _load(model, device, threads)


@cache
def _load(model: str, device: str, threads: int | None) -> Embedder:
    if model in default_model.NAMES:
        if device not in _CPU_DEVICES:
            return _on_torch(model, f"sentence-transformers/{default_model.NAME}", device, threads)
        return onnx_encoder(model, pinned_file(NETWORK_FILE), pinned_file(TOKENIZER_FILE), threads)
    folder = Path(model).expanduser()
    if model and folder.is_dir():
        return _from_folder(model, folder, device, threads)
    if not model or model.startswith((".", "~")) or folder.is_absolute() or model.count("/") > 1:
        raise InputError(
            f"There is no model folder at {model!r}. Set embedding.model to a folder that exists, "
            f"or to a name such as {default_model.NAME!r}."
        )
    return _on_torch(model, model, device, threads)


def _from_folder(name: str, folder: Path, device: str, threads: int | None) -> Embedder:
    has_torch_model = (folder / "modules.json").is_file() or any(
        any(folder.glob(weights)) for weights in ("*.safetensors", "pytorch_model*.bin")
    )
    if device in _CPU_DEVICES:
        try:
            return _default_from_folder(name, folder, threads)
        except InputError:
            if not has_torch_model:
                raise
    elif not has_torch_model:
        raise InputError(
            f"{folder} holds no sentence-transformers model, which the device {device!r} needs. "
            "Set embedding.device to 'cpu', or embedding.model to such a model."
        )
    return _on_torch(name, str(folder), device, threads)


def _default_from_folder(name: str, folder: Path, threads: int | None) -> Embedder:
    def unusable(cause: str) -> InputError:
        return InputError(
            f"The model folder {folder} {cause}. It must hold {NETWORK_FILE} and {TOKENIZER_FILE} "
            f"of {default_model.REPOSITORY}, or a saved sentence-transformers model."
        )

    places = (folder / NETWORK_FILE, folder / Path(NETWORK_FILE).name)
    network = next((path for path in places if path.is_file()), None)
    if network is None or not (folder / TOKENIZER_FILE).is_file():
        raise unusable(f"has no {TOKENIZER_FILE if network else NETWORK_FILE}")
    try:
        encoder = onnx_encoder(name, network, folder / TOKENIZER_FILE, threads)
        is_default = default_model.gives_default_vectors(encoder)
    except Exception as error:  # The runtime's and the tokenizer's errors share no other base.
        raise unusable(f"is damaged or holds another model ({type(error).__name__})") from error
    if not is_default:
        raise unusable("holds another model, or a quantised one")
    return encoder


def _on_torch(name: str, source: str, device: str, threads: int | None) -> Embedder:
    if find_spec("sentence_transformers") is None:
        raise MissingExtraError(f"The embedding model {name!r} on device {device!r}", "models")
    from oodguard._scoring.embedding.torch_model import torch_embedder

    return torch_embedder(name, source, device, threads)
