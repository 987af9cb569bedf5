"""What runs on a node of a Ray cluster. It needs the model, and neither the database nor a file."""

import os
import pickle
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import ray

from oodguard._core.vectors import Embedder, Vectors
from oodguard._scoring.embedding.loading import load_embedder, load_matching
from oodguard._trace.errors import InputError, OodguardError

Job = Callable[[Embedder, Any], Any]


@dataclass(frozen=True, slots=True)
class Order:
    """What to do with each batch, and with which model."""

    job: Job
    model: str
    fingerprint: str
    threads: int
    on_gpu: bool


def batch_function(order: "ray.ObjectRef[Order]", version: str) -> Callable[[Any], Any]:
    """For `map_batches`. Each row holds a pickled batch, and becomes its result or a refusal."""

    # Nested, so that Ray sends its code: it must run on a node with any oodguard, or with none.
    def oodguard_batch(rows: dict[str, Any]) -> dict[str, list[Any]]:
        try:
            from oodguard._version import __version__ as installed
        except ImportError:
            installed = ""
        results, refusal = [b""] * len(rows["batch"]), ""
        if installed == version:
            from oodguard._scoring.engines.ray_node import work

            results, refusal = work(order, rows["batch"])
        else:
            has = f"oodguard {installed}" if installed else "no oodguard"
            refusal = f"It has {has}. Install {version} on every node."
        node = f"{socket.gethostname()} ({ray.util.get_node_ip_address()})"
        refusal = refusal and f"The Ray node {node} cannot do the work. {refusal}"
        return {"result": results, "refusal": [refusal] * len(results)}

    return oodguard_batch


def embed_texts(embedder: Embedder, texts: Sequence[str]) -> Vectors:
    return embedder.embed(texts)


def work(reference: "ray.ObjectRef[Order]", batches: list[bytes]) -> tuple[list[bytes], str]:
    try:
        order = _fetch(reference)
        embedder = _embedder(order)
        return [pickle.dumps(order.job(embedder, pickle.loads(each))) for each in batches], ""
    except OodguardError as error:
        return [b""] * len(batches), str(error)


@lru_cache(maxsize=1)
def _fetch(reference: "ray.ObjectRef[Order]") -> Order:
    """Once in each of Ray's worker processes, which live on from batch to batch."""
    order: Order = ray.get(reference)
    return order


def _embedder(order: Order) -> Embedder:
    device = _granted_gpu() if order.on_gpu else "cpu"
    matching = load_matching(order.fingerprint, order.model, device=device, threads=order.threads)
    embedder = matching or load_embedder(order.model, device=device, threads=order.threads)
    if embedder.fingerprint != order.fingerprint:
        raise InputError(
            f"Its copy of the model {order.model!r} gives other vectors than this machine's. "
            "Put the same model on every node."
        )
    return embedder


def _granted_gpu() -> str:
    """A process sees all of its node's GPUs, since it may be granted another for its next batch."""
    granted = str(ray.get_gpu_ids()[0])
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return f"cuda:{visible.split(',').index(granted) if visible else granted}"
