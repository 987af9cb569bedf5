"""Finds the embedder that a setting names."""

import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

from oodguard._core.vectors import Embedder
from oodguard._scoring.embedding import default_model
from oodguard._scoring.embedding.default_model import (
    CHECKSUMS,
    NETWORK_FILE,
    TOKENIZER_FILE,
    checksum,
    pinned_file,
)
from oodguard._scoring.embedding.onnx_model import full_encoder, int8_encoder, int8_is_faster
from oodguard._trace.errors import InputError, MissingExtraError, UnavailableError

_log = logging.getLogger(__name__)

_CPU_DEVICES = ("auto", "cpu")
_INEXACT = "On this processor and ONNX Runtime, int8 gives other vectors than it does elsewhere."

# One for each process: a lock that was held at a fork would stay held in the child.
_locks: dict[int, threading.Lock] = {}


def load_embedder(
    model: str = default_model.NAME,
    *,
    device: str = "auto",
    threads: int | None = None,
    precision: str = "auto",
) -> Embedder:
    """The default model, a folder, or a sentence-transformers model by name. Loaded once."""
    with _locks.setdefault(os.getpid(), threading.Lock()):
        if precision == "int8":
            return _int8(model, device, threads)
        return (_full if precision == "full" else _fastest)(model, device, threads)


def load_matching(
    fingerprint: str, model: str, *, device: str = "auto", threads: int | None = None
) -> Embedder | None:
    """The model in the precision of a stored fingerprint. None where there is no such choice.

    The caller still compares fingerprints, since it may be another model altogether.
    """
    if fingerprint == default_model.FINGERPRINT:
        return load_embedder(model, device=device, threads=threads, precision="full")
    if fingerprint == default_model.INT8_FINGERPRINT:
        with suppress(_NoInt8Error):
            return load_embedder(model, device="cpu", threads=threads, precision="int8")
    return None


class _NoInt8Error(InputError):
    """The model, or the device, has only full precision."""


@cache
def _fastest(model: str, device: str, threads: int | None) -> Embedder:
    if device in _CPU_DEVICES and int8_is_faster():
        with suppress(_NoInt8Error):
            if encoder := _exact_int8(model, threads):
                return encoder
            _log.warning("%s New baselines get full precision.", _INEXACT)
    return _full(model, device, threads)


def _int8(model: str, device: str, threads: int | None) -> Embedder:
    if device not in _CPU_DEVICES:
        raise _NoInt8Error(
            f"There is no int8 form on the device {device!r}. Set embedding.precision to 'auto', "
            "or embedding.device to 'cpu'."
        )
    if encoder := _exact_int8(model, threads):
        return encoder
    raise UnavailableError(
        f"{_INEXACT} Score on another machine, or set embedding.precision to 'full' and run "
        "`oodguard baseline fit --refit`."
    )


@cache
def _exact_int8(model: str, threads: int | None) -> Embedder | None:
    """None on a machine that does not give the bits that every other does."""
    pinned: Callable[[str], Path]
    pinned = pinned_file if model in default_model.NAMES else _pinned_copy(model).__getitem__
    encoder = int8_encoder(model, partial(pinned, NETWORK_FILE), pinned(TOKENIZER_FILE), threads)
    return encoder if default_model.gives_int8_vectors(encoder) else None


def _pinned_copy(model: str) -> dict[str, Path]:
    folder = Path(model).expanduser()
    files = {NETWORK_FILE: _network_in(folder), TOKENIZER_FILE: folder / TOKENIZER_FILE}
    if model and all(checksum(files[name]) == expected for name, expected in CHECKSUMS.items()):
        return files
    raise _NoInt8Error(
        f"The embedding model {model!r} has no int8 form: only {default_model.NAME} has, by name "
        "or as a folder of its own two files. Set embedding.precision to 'auto'."
    )


def _network_in(folder: Path) -> Path:
    flat = folder / Path(NETWORK_FILE).name
    return (
        flat if flat.is_file() and not (folder / NETWORK_FILE).is_file() else folder / NETWORK_FILE
    )


@cache
def _full(model: str, device: str, threads: int | None) -> Embedder:
    if model in default_model.NAMES:
        if device not in _CPU_DEVICES:
            return _on_torch(model, f"sentence-transformers/{default_model.NAME}", device, threads)
        return full_encoder(model, pinned_file(NETWORK_FILE), pinned_file(TOKENIZER_FILE), threads)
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

    network = _network_in(folder)
    if not network.is_file() or not (folder / TOKENIZER_FILE).is_file():
        raise unusable(f"has no {TOKENIZER_FILE if network.is_file() else NETWORK_FILE}")
    try:
        encoder = full_encoder(name, network, folder / TOKENIZER_FILE, threads)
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
