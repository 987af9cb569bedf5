"""The default embedder against sentence-transformers with its defaults, on the same CPU threads."""

import argparse
import random
import statistics
import time
from collections.abc import Callable, Iterator, Sequence

import torch
from sentence_transformers import SentenceTransformer

from benchmarks.data import rows
from benchmarks.table import Row, print_table
from oodguard._scoring.embedding import default_model
from oodguard._scoring.embedding.loading import load_embedder
from oodguard._scoring.embedding.onnx_model import usable_cores

BAR = 1.4

Embed = Callable[[list[str]], object]


def sample(dataset: str, field: str, count: int) -> list[str]:
    """Distinct texts, since ours would embed a repeated one only once."""
    return random.Random(0).sample(sorted({row[field] or "" for row in rows(dataset)}), count)


def median_seconds(sides: Sequence[Embed], calls: Sequence[list[str]]) -> list[float]:
    """The sides take turns, so that other load on the machine falls on both."""
    seconds: list[list[float]] = [[] for _ in sides]
    for texts in calls:
        for side, taken in zip(sides, seconds, strict=True):
            start = time.perf_counter()
            side(texts)
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in seconds]


def measure(threads: int, rounds: int) -> Iterator[Row]:
    torch.set_num_threads(threads)
    embedder = load_embedder(threads=threads)
    peer = SentenceTransformer(f"sentence-transformers/{default_model.NAME}", device="cpu")
    sides = (embedder.embed, peer.encode)
    short = sample("clinc150", "prompt", 320)
    difference = abs(embedder.embed(short[:64]) - peer.encode(short[:64])).max()
    yield Row("Largest difference in a vector's element", f"{difference:.0e}")

    for label, texts in {
        "Short queries (clinc150)": short,
        "Word problems (gsm8k)": sample("gsm8k", "prompt", 128),
        "Long reasoning (zeroeval)": sample("zeroeval", "reasoning", 64),
    }.items():
        ours, theirs = median_seconds(sides, [texts] * rounds)
        rates = f"{len(texts) / ours:.0f} against {len(texts) / theirs:.0f} texts a second"
        ratio = theirs / ours
        yield Row(label, f"{ratio:.2f} times ({rates})", f">= {BAR}", ratio >= BAR)

    ours, theirs = median_seconds(sides, [[text] for text in short[:100]])
    times = f"{ours * 1e3:.1f} against {theirs * 1e3:.1f} ms"
    yield Row("One short query a call", f"{theirs / ours:.2f} times ({times})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print_table(f"Embedding, threads: {options.threads}", measure(options.threads, options.rounds))


if __name__ == "__main__":
    main()
