"""The default model on ONNX Runtime, which needs no torch."""

import ctypes
import math
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np

from oodguard._core.vectors import Vectors
from oodguard._scoring.embedding import default_model
from oodguard._scoring.embedding.encoder import CPU_BATCH_TOKENS, Encoder, Network, Tokens
from oodguard._scoring.embedding.int8.stored import int8_network
from oodguard._scoring.embedding.tokens import TokenReader
from oodguard._scoring.embedding.vocabulary import read_vocabulary

# Short texts gain nothing from more threads than this.
_MAX_THREADS = 8
_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")

_sessions: WeakSet[Any] = WeakSet()


def full_encoder(name: str, network: Path, tokenizer: Path, threads: int | None) -> Encoder:
    session = _open_session(network, threads or _default_threads(), rewritten=True)
    wanted = [each.name for each in session.get_inputs()]

    def forward(ids: Tokens, mask: Tokens) -> Vectors:
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        states = session.run(None, {name: inputs[name] for name in wanted})[0]
        # The sum points the same way as the mean, and the encoder scales it to unit length.
        pooled: Vectors = states.sum(axis=1, where=mask[:, :, None] == 1)
        return pooled

    reader = _reader(tokenizer.read_text("utf-8"))
    return Encoder(
        name,
        default_model.FINGERPRINT,
        reader,
        Network(forward, default_model.DIMENSIONS, CPU_BATCH_TOKENS),
        lambda: read_vocabulary(network, reader),
    )


def int8_encoder(
    name: str, pinned: Callable[[], Path], tokenizer: Path, threads: int | None
) -> Encoder:
    """`pinned` gives the full model, which only the first start and the screen need."""
    # Its steps are too small to share among threads, so each thread takes a whole batch.
    session = _open_session(int8_network(pinned), 1, rewritten=False)
    at_once = threads or _default_threads()

    def forward(ids: Tokens, mask: Tokens) -> Vectors:
        pooled: Vectors = session.run(None, {"input_ids": ids, "attention_mask": mask})[0]
        return pooled

    reader = _reader(tokenizer.read_text("utf-8"))
    return Encoder(
        name,
        default_model.INT8_FINGERPRINT,
        reader,
        Network(forward, default_model.DIMENSIONS, CPU_BATCH_TOKENS, at_once=at_once),
        cache(lambda: read_vocabulary(pinned(), reader)),
    )


def int8_is_faster() -> bool:
    """Whether this processor multiplies bytes in wide vectors: x86 with AVX2, or a newer Arm."""
    features = np._core._multiarray_umath.__cpu_features__  # type: ignore[attr-defined]
    return bool(features.get("AVX2") or features.get("ASIMDDP"))


@cache
def _reader(definition: str) -> TokenReader:
    """The two precisions share it, and with it the vocabulary."""
    return TokenReader(definition, default_model.MAX_TOKENS)


def usable_cores(quota_file: Path = _CPU_QUOTA) -> int:
    """The cores that this process may use. ONNX Runtime would count the whole host's."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with suppress(OSError, ValueError):  # Outside a container, or in one with no limit.
        quota, period = map(int, quota_file.read_text().split())
        return min(cores or 1, math.ceil(quota / period))
    return cores or 1


def _default_threads() -> int:
    return min(usable_cores(), _MAX_THREADS)


def _open_session(network: Path | bytes, threads: int, *, rewritten: bool) -> Any:
    # The runtime reports to its makers unless this is set before it is imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    if not rewritten:  # A fused step rounds otherwise than its parts.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4  # Failures are raised; they need not be printed too.
    # Threads stay awake for the next step of a run, but not for long, and not after the run.
    options.add_session_config_entry("session.intra_op.spin_duration_us", "200")
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"])
    _sessions.add(session)
    return session


def _never_free_sessions() -> None:
    """Freeing a session waits for its threads. A forked child has none, and would hang at exit.

    A reference held in Python would not do: those are dropped as the interpreter ends.
    """
    for session in _sessions:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_never_free_sessions)
