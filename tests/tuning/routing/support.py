"""A small world: sums need reasoning, and tastes are judged better without it."""

import random

from oodguard import Trace
from oodguard._sdk.choice import Choice, as_tags
from tests.traffic import NAMES, THINGS

MODES = ["cot", "direct"]
SUM = "Ana has 12 apples and buys 30 more. How many now?"
TASTE = "Would Bo enjoy a film about stamps, given his taste?"


def questions(count, seed=0):
    """Each prompt, and the mode that answers it."""
    rng = random.Random(seed)
    for n in range(count):
        name, things = rng.choice(NAMES), rng.choice(THINGS)
        if rng.random() < 0.5:
            yield (
                f"{name} has {n} {things} and buys {rng.randint(2, 60)} more. How many now?",
                "cot",
            )
        else:
            yield f"Would {name} enjoy film {n} about {things}, given his taste?", "direct"


def routed_call(trace_id, prompt, mode, reason="explored", probability=0.5, **fields):
    tags = as_tags("mode", Choice(mode, probability, reason)) | fields.pop("tags", {})
    tokens = 200 if mode == "cot" else 5
    return Trace(id=trace_id, prompt=prompt, mode=mode, tags=tags, output_tokens=tokens, **fields)


def explored(count, seed=0, judged=True, **fields):
    """Calls of a router that knows nothing yet."""
    rng = random.Random(seed + 1_000)
    calls = []
    for n, (prompt, good) in enumerate(questions(count, seed)):
        mode = rng.choice(MODES)
        correct = (mode == good) if judged else None
        calls.append(routed_call(f"{seed}-{n}", prompt, mode, correct=correct, **fields))
    return calls
