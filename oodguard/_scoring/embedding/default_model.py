"""The default model: where it comes from, and how to know it under another name."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import numpy as np
from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

from oodguard._core.vectors import Embedder
from oodguard._trace.errors import UnavailableError

NAME = "all-MiniLM-L6-v2"
REPOSITORY = f"Xenova/{NAME}"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
NAMES = (NAME, REPOSITORY, f"sentence-transformers/{NAME}")

NETWORK_FILE = "onnx/model.onnx"
TOKENIZER_FILE = "tokenizer.json"
CHECKSUMS = {
    NETWORK_FILE: "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
    TOKENIZER_FILE: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
}
# As the model was published.
DIMENSIONS = 384
MAX_TOKENS = 256
TOKENS = 30_522

# Stored baselines hold these. A number must rise with any change that moves a vector.
FINGERPRINT = f"{NAME}.1"
INT8_FINGERPRINT = f"{NAME}.int8.1"
# Of the file that `int8.network.derive` makes, and of the vectors that it gives for the probes.
INT8_CHECKSUM = "3e0eec2903edac338abfd80bac06950ede58849dd13b7f36a671f75c304dc6eb"
_INT8_PROBES_CHECKSUM = "f47c79f073aa482c5e7fdb7dfe4dc9f7da7e8d6c935e0b7984474c5a0ce95ce6"

# Between them these depend on the weights, case, accents, scripts and the length that is read.
PROBES = (
    "Where is my parcel?",
    "Ünïcode, CAPITALS and 12,345.67 in 東京",
    "first " * 150 + "middle " * 100 + "last " * 150,
)
_PROBE_VECTOR_STARTS = (
    (0.033947, -0.014033, 0.043742, -0.023949, 0.060312, 0.012646),
    (0.085763, 0.018797, 0.036621, -0.085411, -0.077152, -0.026147),
    (-0.061714, 0.029736, -0.033319, -0.075969, -0.040049, -0.029050),
)


@contextmanager
def without_telemetry() -> Iterator[None]:
    # The client reads its variable once, at import, which the application may already have done.
    before = constants.HF_HUB_DISABLE_TELEMETRY
    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = before


_log = logging.getLogger(__name__)


def gives_default_vectors(embedder: Embedder) -> bool:
    """True for this model in any file format or runtime; false once quantised or fine-tuned."""
    expected = np.array(_PROBE_VECTOR_STARTS)
    return embedder.dimensions == DIMENSIONS and np.allclose(
        embedder.embed(PROBES)[:, : expected.shape[1]], expected, rtol=0, atol=2e-5
    )


def gives_int8_vectors(embedder: Embedder) -> bool:
    """To the last bit."""
    vectors = embedder.embed(PROBES).astype("<f4")
    return hashlib.sha256(vectors.tobytes()).hexdigest() == _INT8_PROBES_CHECKSUM


def precision_of(fingerprint: str) -> Literal["int8", "full"]:
    return "int8" if fingerprint == INT8_FINGERPRINT else "full"


def pinned_file(name: str) -> Path:
    """One of the model's files. The network is used only if no sound copy is in the cache."""
    cached = try_to_load_from_cache(REPOSITORY, name, revision=REVISION)
    if isinstance(cached, str) and checksum(cached) == CHECKSUMS[name]:
        return Path(cached)
    downloaded = _download(name, again=isinstance(cached, str))
    if checksum(downloaded) != CHECKSUMS[name]:
        raise UnavailableError(
            f"{name} of {NAME} arrived with the wrong checksum, so it was not used. "
            "Check any proxy or mirror (HF_ENDPOINT), and try again."
        )
    return Path(downloaded)


def _download(name: str, *, again: bool) -> str:
    _log.info("Downloading %s of %s; this happens once", name, NAME)
    try:
        with without_telemetry():
            return hf_hub_download(REPOSITORY, name, revision=REVISION, force_download=again)
    except Exception as error:  # The client lets through the errors of several transports.
        raise UnavailableError(
            f"The embedding model {NAME} (90 MB) is not on this machine, and could not be "
            f"downloaded ({type(error).__name__}). Allow access to Hugging Face once, with a "
            "writable cache (HF_HOME). Or run this on another machine:\n"
            f"  hf download {REPOSITORY} {' '.join(CHECKSUMS)} --revision {REVISION} "
            "--local-dir model\n"
            "then copy that folder here and set OODGUARD_EMBEDDING__MODEL to its path."
        ) from error


def checksum(path: str | Path) -> str | None:
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None
