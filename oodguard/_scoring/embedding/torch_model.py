"""Any sentence-transformers model, on a CPU or a GPU. It needs the `models` extra."""

import hashlib
import json
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer

from oodguard._core.vectors import Embedder, Vectors
from oodguard._scoring.embedding import default_model
from oodguard._scoring.embedding.default_model import without_telemetry
from oodguard._scoring.embedding.encoder import (
    CPU_BATCH_TOKENS,
    Encoder,
    Network,
    Tokens,
    unit_rows,
)
from oodguard._scoring.embedding.tokens import TokenReader, readable
from oodguard._trace.errors import InputError, UnavailableError
from oodguard._trace.records import Advance

# A GPU idles on the CPU's small batches. This is 128 texts of the default model's full length.
_GPU_BATCH_TOKENS = 32_768
# Attention costs the square of the length, so a model that could read more is held to this.
_MAX_TOKENS = 2048
_SHORT_PROBES = default_model.PROBES[:2]


def torch_embedder(name: str, source: str, device: str, threads: int | None) -> Embedder:
    """`source` is a folder or a name on the hub."""
    target = _device(device)
    if threads:
        torch.set_num_threads(threads)
    # It is identified on the CPU in full precision, so that the device never changes who it is.
    model = _load(source).float().eval()
    reference = _PipelineEmbedder(name, _fingerprint(model), model)
    embedder: Embedder = reference
    if encoder := _token_encoder(reference, model):
        if default_model.gives_default_vectors(encoder):
            encoder = replace(encoder, fingerprint=default_model.FINGERPRINT)
        if target.type != "cpu":
            network = replace(encoder.network, batch_tokens=_GPU_BATCH_TOKENS)
            encoder = replace(encoder, network=network)
        embedder = encoder
    try:
        model.to(target)
        if target.type == "cuda":
            halve_precision(model, embedder)
    except RuntimeError as error:  # It is full, or this build of torch has no code for it.
        raise UnavailableError(
            f"The embedding model {name!r} cannot run on {target}: {_first_line(error)}. "
            "Free that device, or set embedding.device to another or to 'cpu'."
        ) from error
    return embedder


def halve_precision(model: Any, embedder: Embedder) -> None:
    """Moves to 16 bits, unless that moves the vectors: some models overflow there."""
    before = embedder.embed(default_model.PROBES)
    # Buffers too: a state dict leaves out some, such as the frequencies of rotary positions.
    exact = [tensor.detach().to("cpu", copy=True) for tensor in _tensors(model)]
    model.half()
    with suppress(RuntimeError):  # It has a step that torch cannot do in 16 bits.
        if _same_vectors(before, embedder.embed(default_model.PROBES), tolerance=1e-3):
            return
    for tensor, saved in zip(_tensors(model.float()), exact, strict=True):
        tensor.detach().copy_(saved)


def _tensors(model: Any) -> list[Any]:
    return [*model.parameters(), *model.buffers()]


class _PipelineEmbedder:
    """Goes through the library's own `encode`: slower, but it suits every kind of model."""

    def __init__(self, name: str, fingerprint: str, model: Any) -> None:
        self.name = name
        self.fingerprint = fingerprint
        self._model = model
        self._lock = threading.Lock()  # `encode` changes its tokenizer's settings as it goes.
        self.dimensions = len(self._encode("a"))

    def embed(self, texts: Sequence[str], advance: Advance | None = None) -> Vectors:
        vectors = np.empty((len(texts), self.dimensions), np.float32)
        for row, text in enumerate(texts):
            vectors[row] = self._encode(text)
            if advance:
                advance(1)
        return unit_rows(vectors)

    def _encode(self, text: str) -> Any:
        with self._lock:
            return self._model.encode(readable(text, _MAX_TOKENS), show_progress_bar=False)


def _token_encoder(reference: Embedder, model: Any) -> Encoder | None:
    """The model fed with our own tokens and batches, if that gives the library's vectors."""

    def forward(ids: Tokens, mask: Tokens) -> Vectors:
        features = {"input_ids": ids, "attention_mask": mask}
        tensors = {key: torch.from_numpy(value).to(model.device) for key, value in features.items()}
        with torch.inference_mode():
            pooled = model(tensors)["sentence_embedding"][:, : reference.dimensions]
        vectors: Vectors = pooled.float().cpu().numpy()
        return vectors

    expected = reference.embed(_SHORT_PROBES)
    try:
        tokenizer = model.tokenizer
        reader = TokenReader(
            tokenizer.backend_tokenizer.to_str(), _max_tokens(model), prefix=_prompt(model)
        )
        pad_id = tokenizer.pad_token_id or 0
        network = Network(forward, reference.dimensions, CPU_BATCH_TOKENS, pad_id)
        encoder = Encoder(reference.name, reference.fingerprint, reader, network)
        return encoder if _same_vectors(expected, encoder.embed(_SHORT_PROBES)) else None
    except (AttributeError, KeyError, TypeError, ValueError, RuntimeError):
        return None  # It is not a transformer over plain token ids.


def _same_vectors(first: Vectors, second: Vectors, tolerance: float = 1e-5) -> bool:
    return bool(((first * second).sum(axis=1) > 1 - tolerance).all())


def _max_tokens(model: Any) -> int:
    return int(min(getattr(model, "max_seq_length", None) or _MAX_TOKENS, _MAX_TOKENS))


def _prompt(model: Any) -> str:
    return str(model.prompts.get(model.default_prompt_name) or "")


def _fingerprint(model: Any) -> str:
    """A hash of what decides the vectors, and not of names, paths or file formats."""
    weights = sorted(
        hashlib.sha256(each.detach().contiguous().numpy()).hexdigest()
        for each in model.parameters()
    )
    tokens = model.preprocess(list(_SHORT_PROBES)).get("input_ids", torch.empty(0)).tolist()
    pooling = [str(each.pooling_mode) for each in model if hasattr(each, "pooling_mode")]
    parts = [weights, tokens, pooling, _max_tokens(model), _prompt(model), model.truncate_dim]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def _device(device: str) -> Any:
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(1, device=device).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise InputError(
            f"The embedding device {device!r} cannot be used: {_first_line(error)}. "
            "Set embedding.device to 'auto', 'cpu', or a GPU that torch sees, such as 'cuda:0'."
        ) from error


def _load(source: str) -> Any:
    """From disk if it is there, so that a model is downloaded once and never moves after."""

    def load(*, local: bool) -> Any:
        with without_telemetry():
            return SentenceTransformer(
                source, device="cpu", local_files_only=local, trust_remote_code=False
            )

    # Three libraries read these files, and each has errors of its own.
    try:
        return load(local=True)
    except Exception as error:
        if Path(source).is_dir() or _wants_to_run_code(error):
            raise _unusable(source, error) from error
    try:
        return load(local=False)
    except Exception as error:
        if _wants_to_run_code(error):
            raise _unusable(source, error) from error
        raise UnavailableError(
            f"The embedding model {source!r} is not on this machine, and could not be downloaded: "
            f"{_first_line(error)}. Check its name and the access to Hugging Face, or set "
            "embedding.model to a folder that holds it."
        ) from error


def _wants_to_run_code(error: Exception) -> bool:
    return "trust_remote_code" in str(error)


def _unusable(source: str, error: Exception) -> InputError:
    cause = (
        "it brings code of its own, which oodguard never runs"
        if _wants_to_run_code(error)
        else _first_line(error)
    )
    return InputError(
        f"The embedding model {source!r} cannot be loaded: {cause}. "
        "Set embedding.model to a complete, standard sentence-transformers model."
    )


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200].rstrip(".")
