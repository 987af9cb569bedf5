"""The int8 network as a file: derived on first use, and kept beside the downloaded model."""

import hashlib
import logging
import tempfile
from collections.abc import Callable
from pathlib import Path

from huggingface_hub import constants

from oodguard._scoring.embedding.default_model import INT8_CHECKSUM, NAME, checksum

_log = logging.getLogger(__name__)


def int8_network(pinned: Callable[[], Path]) -> Path | bytes:
    """A sound file, or the bytes themselves where none can be kept.

    No lock is needed: processes that derive it at once each put the same whole file in place.
    """
    kept = Path(constants.HF_ASSETS_CACHE, "oodguard", f"{NAME}-int8-{INT8_CHECKSUM[:16]}.onnx")
    if checksum(kept) == INT8_CHECKSUM:
        return kept
    from oodguard._scoring.embedding.int8.network import derive  # Only this needs `onnx`.

    data = derive(pinned())
    # Another release of a library may lay the same network out otherwise. Its vectors will tell.
    if hashlib.sha256(data).hexdigest() != INT8_CHECKSUM:
        return data
    try:
        kept.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=kept.parent) as scratch:
            partial = Path(scratch, kept.name)
            partial.write_bytes(data)
            partial.replace(kept)
    except OSError as error:
        _log.info("Cannot keep %s (%s), so each start derives it.", kept, error.strerror)
        return data
    return kept
