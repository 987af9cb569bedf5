"""The model that `oodguard lab` trained, as a Python target for `probe` and `audit`."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from oodguard._lab.gpt import TinyGPT
from oodguard._lab.replies import ask
from oodguard._sdk.environment import default_home


def model_path(home: Path) -> Path:
    return home / "lab" / "model.npz"


def answer(prompt: str, system: str | None = None, reasoning: str | None = None) -> str:
    """A sampled reply. `system` is taken only to keep it out of the prompt: it is English."""
    path = model_path(default_home())
    model = _load(path, path.stat().st_mtime_ns if path.exists() else 0)
    (reply,) = ask(model, [prompt], [reasoning], temperature=1.0, rng=np.random.default_rng())
    return reply.text


@lru_cache(maxsize=1)
def _load(path: Path, written: int) -> TinyGPT:
    """`written` is part of the key, so that a newly trained model is picked up."""
    return TinyGPT.load(path)
