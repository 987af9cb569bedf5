"""The default embedder in int8 and in full precision: speed, detection, and other processors."""

import argparse
import json
import random
import shlex
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.data import cached_embedder, rows
from benchmarks.table import Row, print_table
from oodguard._scoring.conformal import archive
from oodguard._scoring.conformal.fitting import fit_baseline
from oodguard._scoring.embedding import default_model
from oodguard._scoring.embedding.loading import load_embedder
from oodguard._trace.records import Assessment, Trace

PRECISIONS = ("int8", "full")
PEER_BAR = 1.4
AUROC_BAR = 0.002
WORKLOADS = {
    "Short queries (clinc150)": ("clinc150", "prompt", 320),
    "Word problems (gsm8k)": ("gsm8k", "prompt", 96),
    "Long reasoning (zeroeval)": ("zeroeval", "reasoning", 32),
}

Embed = Callable[[list[str]], object]

# What another interpreter runs, given a folder.
_SCORE_THERE = """
import json, pathlib, sys
from oodguard import Trace
from oodguard._scoring.conformal import archive
from oodguard._scoring.embedding.loading import load_matching

folder = pathlib.Path(sys.argv[1])
fitted = archive.from_bytes((folder / "baseline").read_bytes())
embedder = load_matching(fitted.fingerprint, fitted.embedder_name, threads=1)
prompts = json.loads((folder / "prompts").read_text())
scored = fitted.assess([Trace(prompt=prompt) for prompt in prompts], embedder)
print(json.dumps([[s.vector.tolist(), s.assessment.score, s.assessment.flagged] for s in scored]))
"""


def sample(dataset: str, field: str, count: int) -> list[str]:
    """Distinct texts, since ours would embed a repeated one only once."""
    return random.Random(0).sample(sorted({row[field] or "" for row in rows(dataset)}), count)


def median_seconds(
    sides: Sequence[Embed], calls: Sequence[list[str]], clock: Callable[[], float]
) -> list[float]:
    """The sides take turns, so that other load on the machine falls on all."""
    seconds: list[list[float]] = [[] for _ in sides]
    for texts in calls:
        for side, taken in zip(sides, seconds, strict=True):
            start = clock()
            side(texts)
            taken.append(clock() - start)
    return [statistics.median(taken) for taken in seconds]


def speed(options: argparse.Namespace) -> Iterator[Row]:
    """CPU time on one thread."""
    import torch
    from sentence_transformers import SentenceTransformer

    torch.set_num_threads(1)
    int8, full = (load_embedder(threads=1, precision=each) for each in PRECISIONS)
    peer = SentenceTransformer(f"sentence-transformers/{default_model.NAME}", device="cpu")
    loads = {
        label: [sample(dataset, field, int(count * options.size))] * 3
        for label, (dataset, field, count) in WORKLOADS.items()
    }
    loads["One short query a call"] = [[text] for text in sample("clinc150", "prompt", 100)]
    for label, calls in loads.items():
        seconds = median_seconds((int8.embed, full.embed, peer.encode), calls, time.process_time)
        each = "; ".join(f"{taken / len(calls[0]) * 1e3:.2f}" for taken in seconds)
        over_full, over_peer = seconds[1] / seconds[0], seconds[2] / seconds[0]
        figure = f"{each} ms: {over_full:.2f}; {over_peer:.2f} times"
        yield Row(label, figure, f"the peer's: >= {PEER_BAR}", over_peer >= PEER_BAR)


def detection(options: argparse.Namespace) -> Iterator[Row]:
    """Each figure is int8's, then full precision's."""
    every = rows("clinc150")[:: round(1 / options.size)]
    train = [row["prompt"] for row in every if row["split"] == "train" and not row["ood"]]
    test = [row for row in every if row["split"] == "test"]
    prompts, outside = [row["prompt"] for row in test], [row["ood"] for row in test]
    cosines = np.vecdot(*(cached_embedder(each).embed(prompts) for each in PRECISIONS))
    yield Row("Cosine between the two: mean; least", f"{cosines.mean():.4f}; {cosines.min():.3f}")

    found = [_assess(each, train, prompts) for each in PRECISIONS]
    scores = {
        "task axis": [[axis.score for a in side if (axis := a.axes["task"])] for side in found],
        "overall": [[a.score for a in side] for side in found],
    }
    for name, sides in scores.items():
        int8, full = (roc_auc_score(outside, side) for side in sides)
        met = abs(int8 - full) <= AUROC_BAR
        yield Row(f"CLINC150 AUROC, {name}", f"{int8:.4f}; {full:.4f}", f"within {AUROC_BAR}", met)

    usual = sorted({*train, *(row["prompt"] for row in test if not row["ood"])})
    rates = []
    for seed in range(options.splits):
        drawn, live = random.Random(seed).sample(usual, len(usual) // 2), len(usual) // 4
        split = (_assess(each, drawn[live:], drawn[:live], seed) for each in PRECISIONS)
        rates.append([np.mean([a.flagged for a in side]) for side in split])
    int8, full = np.mean(rates, axis=0)
    measure = f"Usual queries flagged, mean of {options.splits} splits"
    yield Row(measure, f"{int8:.2%}; {full:.2%}", "<= 1%", bool(int8 <= 0.01))


def _assess(precision: str, usual: list[str], live: list[str], seed: int = 0) -> list[Assessment]:
    embedder = cached_embedder(precision)
    fitted = fit_baseline([Trace(prompt=prompt) for prompt in usual], embedder, seed=seed)
    return [each.assessment for each in fitted.assess([Trace(prompt=p) for p in live], embedder)]


def processors(options: argparse.Namespace) -> Iterator[Row]:
    """An int8 baseline that was fitted here, scored here and by each `--python`."""
    count, embedder = int(60 * options.size), cached_embedder("int8")
    usual = sample("clinc150", "prompt", 2_000 + count)
    prompts = [*usual[:count], *sample("gsm8k", "prompt", 1 + count // 20)]
    fitted = fit_baseline([Trace(prompt=prompt) for prompt in usual[count:]], embedder)
    here = fitted.assess([Trace(prompt=prompt) for prompt in prompts], embedder)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "baseline").write_bytes(archive.to_bytes(fitted))
        Path(folder, "prompts").write_text(json.dumps(prompts))
        for python in options.python:
            command = [*shlex.split(python), "-c", _SCORE_THERE, folder]
            there = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
            differing = np.sum(
                [
                    (
                        s.vector.tolist() != vector,
                        s.assessment.score != score,
                        s.assessment.flagged != flag,
                    )
                    for s, (vector, score, flag) in zip(here, there, strict=True)
                ],
                axis=0,
            )
            measure = f"`{python}`: vectors, scores and flags that differ, of {len(prompts)}"
            yield Row(measure, "; ".join(map(str, differing)), "no flag", not differing[-1])


def gpu(options: argparse.Namespace) -> Iterator[Row]:
    """By the wall clock, against int8 on all the CPU's threads."""
    on_gpu, int8 = load_embedder(device=options.device), load_embedder(precision="int8")
    full = load_embedder(precision="full")
    for label, (dataset, field, count) in WORKLOADS.items():
        texts = sample(dataset, field, int(16 * count * options.size))
        least = np.vecdot(on_gpu.embed(texts), full.embed(texts)).min()  # It warms up, too.
        ours, cpu = median_seconds((on_gpu.embed, int8.embed), [texts] * 3, time.perf_counter)
        figure = f"{len(texts) / ours:,.0f} texts a second, {cpu / ours:.1f} times; {least:.4f}"
        yield Row(
            f"{label}: speed; least cosine with the CPU", figure, "cosine > 0.999", least > 0.999
        )


PARTS = {part.__name__: part for part in (speed, detection, processors, gpu)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["speed", "detection"], help=", ".join(PARTS))
    parser.add_argument("--size", type=float, default=1, help="the share of the texts to use")
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--python", action="append", default=[], help="a command, for processors")
    parser.add_argument("--device", default="cuda", help="for gpu")
    options = parser.parse_args()
    for name in options.parts:
        print_table(f"Embedding: {name}", PARTS[name](options))


if __name__ == "__main__":
    main()
