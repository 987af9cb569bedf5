"""The engine that spreads batches over a Ray cluster, with Ray Data.

A dataset's input must exist before it runs, and the driver alone may read the file and the
database. So the stream is cut into waves, each a small dataset, and two are under way at a time.
"""

import logging
import pickle
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import ray
import ray.data
from ray.exceptions import RayError

from oodguard._core.vectors import Embedder, Vectors
from oodguard._core.workspace import Workspace
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.embedding.default_model import FINGERPRINT, INT8_FINGERPRINT
from oodguard._scoring.engines.local import Results, assess_batch
from oodguard._scoring.engines.ray_node import Job, Order, batch_function, embed_texts
from oodguard._trace.errors import InputError, UnavailableError
from oodguard._trace.records import Advance, Trace
from oodguard._version import __version__

log = logging.getLogger(__name__)

# A wave ends with its slowest batch, so each worker needs several to stay busy for most of it.
_BATCHES_PER_SLOT = 4
# The driver holds a whole wave, however large the cluster.
_WAVE_BYTES = 128 * 2**20
# Work enough to outweigh a task's overhead, in parts small enough to spread a baseline's fit.
_TEXTS_PER_BATCH = 256
_ON_GPU = {
    "num_gpus": 1,
    "max_calls": 0,  # Else each batch would get a new process, and load the model again.
    "runtime_env": {"env_vars": {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}},
}


class RayEngine:
    """For use inside `ray_session`. Every node's model must match the driver's."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._settings = workspace.settings.embedding
        self._threads = self._settings.threads or 1
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.enable_progress_bars = context.print_on_execution_start = False

    @property
    def embedder(self) -> Embedder:
        if self._settings.precision == "auto" and self._wants_gpu():  # int8 would leave them idle.
            return _SpreadEmbedder(self, self._workspace.embedder_matching(FINGERPRINT))
        return _SpreadEmbedder(self, self._workspace.embedder)

    def assess(
        self, baseline: FittedBaseline, batches: Iterable[Sequence[Trace]]
    ) -> Generator[Results, None, None]:
        job = partial(assess_batch, baseline)
        return self.map(job, batches, baseline.fingerprint, cpu_only=bool(baseline.screen))

    def map(
        self, job: Job, batches: Iterable[Any], fingerprint: str, *, cpu_only: bool = False
    ) -> Generator[Any, None, None]:
        on_gpu = not cpu_only and fingerprint != INT8_FINGERPRINT and self._wants_gpu()
        order = Order(job, self._settings.model, fingerprint, self._threads, on_gpu)
        function = batch_function(ray.put(order), __version__)
        options = {"num_cpus": self._threads} | (_ON_GPU if on_gpu else {})
        if not self._slots(on_gpu):
            needs = f"{self._threads} CPUs (embedding.threads){' and a GPU' if on_gpu else ''}"
            log.warning("No node of the Ray cluster has %s. Waiting for one to join.", needs)
        source = iter(batches)
        waves: deque[Generator[Any, None, None]] = deque()
        try:
            while True:
                wave, failure = _take(source, _BATCHES_PER_SLOT * max(self._slots(on_gpu), 1))
                if wave:
                    waves.append(_results(wave, function, options))
                    next(waves[-1])
                last = failure or not wave
                while len(waves) > (0 if last else 1):
                    yield from waves[0]
                    waves.popleft()
                if last:
                    break
        except RayError as error:
            raise UnavailableError(
                f"The Ray cluster failed with {type(error).__name__}; its logs say why. "
                "What was stored is kept, so run the command again to go on."
            ) from error
        finally:
            for unfinished in waves:  # Its thread must not outlive the session.
                unfinished.close()
        if failure:
            raise failure

    def _wants_gpu(self) -> bool:
        if self._settings.device != "auto":
            return self._settings.device.startswith("cuda")
        return bool(self._slots(on_gpu=True) and find_spec("sentence_transformers"))

    def _slots(self, on_gpu: bool) -> int:
        """How many batches the cluster can work on at once."""
        slots = 0
        for has in (node["Resources"] for node in ray.nodes() if node["Alive"]):
            by_cpu = has.get("CPU", 0) // self._threads
            slots += int(min(by_cpu, has.get("GPU", 0)) if on_gpu else by_cpu)
        return slots


class _SpreadEmbedder:
    def __init__(self, engine: RayEngine, own: Embedder) -> None:
        self.name, self.fingerprint, self.dimensions = own.name, own.fingerprint, own.dimensions
        self._engine = engine

    def embed(self, texts: Sequence[str], advance: Advance | None = None) -> Vectors:
        vectors = np.empty((len(texts), self.dimensions), np.float32)
        parts = [slice(n, n + _TEXTS_PER_BATCH) for n in range(0, len(texts), _TEXTS_PER_BATCH)]
        batches = (texts[part] for part in parts)
        with closing(self._engine.map(embed_texts, batches, self.fingerprint)) as results:
            for part, embedded in zip(parts, results, strict=True):
                vectors[part] = embedded
                if advance:
                    advance(len(embedded))
        return vectors


def _take(source: Iterator[Any], most: int) -> tuple[list[bytes], Exception | None]:
    """An error in reading waits its turn, so that all before it is done, as on the local engine."""
    wave: list[bytes] = []
    try:
        for batch in source:
            wave.append(pickle.dumps(batch))
            if len(wave) == most or sum(map(len, wave)) >= _WAVE_BYTES:
                break
    except Exception as error:
        return wave, error
    return wave, None


def _results(
    wave: list[bytes], function: Any, options: dict[str, Any]
) -> Generator[Any, None, None]:
    """First None, once the wave is under way, and then each batch's result."""
    blocks = [pa.table({"batch": pa.array([batch], pa.large_binary())}) for batch in wave]
    dataset = ray.data.from_arrow(blocks).map_batches(function, batch_size=1, **options)
    tables: Any = iter(
        dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)
    )
    with closing(tables):
        first = next(tables)  # Nothing runs until this is asked for.
        yield None
        for row in (row for table in chain([first], tables) for row in table.to_pylist()):
            if row["refusal"]:
                raise InputError(row["refusal"])
            yield pickle.loads(row["result"])
