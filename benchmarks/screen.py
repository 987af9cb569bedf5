"""What the screen costs in flags: the true ones that it keeps, and the false-flag promise."""

import random
import sys
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from benchmarks.data import cached_embedder, rows
from benchmarks.table import Row, print_table
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.conformal.fitting import fit_baseline, with_screen
from oodguard._scoring.embedding.vocabulary import vocabulary_of
from oodguard._trace.records import Trace

KEPT = 0.95
BASELINE = 5_000
USUAL = 2_400
ODD = 1_000


def prompts(dataset: str, **wanted: Sequence[object]) -> list[Trace]:
    """Distinct, and in random order."""
    chosen = (row for row in rows(dataset) if all(row[k] in wanted[k] for k in wanted))
    texts = sorted({row["prompt"] for row in chosen})
    random.Random(0).shuffle(texts)
    return [Trace(prompt=text) for text in texts]


def flags(baseline: FittedBaseline, traces: Sequence[Trace]) -> NDArray[np.bool]:
    return np.array(
        [each.assessment.flagged for each in baseline.assess(traces, cached_embedder())]
    )


def measure(name: str, usual: list[Trace], shifts: Mapping[str, list[Trace]]) -> Iterator[Row]:
    embedder = cached_embedder()
    full = fit_baseline(usual[:BASELINE], embedder)
    screened = with_screen(full, vocabulary_of(embedder))
    fresh = usual[BASELINE : BASELINE + USUAL]
    rate, promise = flags(screened, fresh).mean(), screened.flag_rate
    figure = f"{rate:.2%} ({flags(full, fresh).mean():.2%} without the screen)"
    yield Row(f"{name}: false flags", figure, f"<= {promise:.0%}", bool(rate <= promise))
    for shift, odd in shifts.items():
        true = flags(full, odd[:ODD])
        kept = flags(screened, odd[:ODD])[true].mean()
        figure = f"{kept:.1%} of {true.sum():,}"
        yield Row(f"{name}: true flags kept, {shift}", figure, f">= {KEPT:.0%}", bool(kept >= KEPT))


def every_row() -> Iterator[Row]:
    intents = sorted({row["label"] for row in rows("clinc150") if not row["ood"]})
    random.Random(0).shuffle(intents)
    yield from measure(
        "CLINC150",
        prompts("clinc150", label=intents[50:]),
        {
            "out of scope": prompts("clinc150", ood=[True]),
            "50 intents held out": prompts("clinc150", label=intents[:50]),
        },
    )
    yield from measure(
        "GSM8K",
        prompts("gsm8k"),
        {
            "competition maths and code": prompts("zeroeval", task=["math-l5", "crux"]),
            "larger numbers": prompts("gsm_hard"),
            "other languages": prompts("mgsm"),
        },
    )


if __name__ == "__main__":
    sys.exit(0 if print_table("The screen", every_row()) else 1)
