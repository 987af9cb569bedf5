"""How well each measure of drift follows the model's real error."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy.stats import spearmanr

from oodguard._core.scored import Scored
from oodguard._core.vectors import Vectors
from oodguard._drift.window.distances import kl_divergence, sliced_wasserstein
from oodguard._drift.window.mmd import mmd_test
from oodguard._lab.results import TrafficSample

# Whole shifts fail almost always, so blends with usual traffic supply the errors in between.
_BLENDS = (0.25, 0.5)
# The distance takes time in the square of the rows.
_MOST_USUAL = 400
# Few, since only the distance is used and not its p-value.
_PERMUTATIONS = 20


@dataclass(frozen=True, slots=True)
class Observed:
    """One case, as oodguard saw its prompt and as the model really did on it."""

    scored: Scored
    right: bool
    tgc: int


def windows(
    reference: Vectors,
    usual: Sequence[Observed],
    shifted: Mapping[str, Sequence[Observed]],
    rng: np.random.Generator,
) -> Iterator[TrafficSample]:
    """The usual cases, each shift alone, and each shift blended into the usual cases."""
    reference = rng.permutation(reference)[:_MOST_USUAL]
    yield _window("in distribution", reference, usual, rng)
    for name, cases in shifted.items():
        yield _window(name, reference, cases, rng)
        for share in _BLENDS:
            turn = round(share * len(cases))
            blend = [*cases[:turn], *usual[turn:]]
            yield _window(f"{name}, {share:.0%} of traffic", reference, blend, rng)


def correlations(measured: Sequence[TrafficSample]) -> dict[str, float | None]:
    """Spearman's, with the error. None where either never varies."""
    errors = [window.error for window in measured]
    columns = {name: [w.measures[name] for w in measured] for name in measured[0].measures}
    return {
        name: float(spearmanr(values, errors).statistic)
        if len(set(values)) > 1 and len(set(errors)) > 1
        else None
        for name, values in columns.items()
    }


def _window(
    name: str, reference: Vectors, cases: Sequence[Observed], rng: np.random.Generator
) -> TrafficSample:
    vectors = np.stack([case.scored.vector for case in cases])
    measures = {
        "mmd": mmd_test(reference, vectors, permutations=_PERMUTATIONS, rng=rng).distance.value,
        "wasserstein": sliced_wasserstein(reference, vectors, rng).value,
        "kl": kl_divergence(reference, vectors, rng).value,
        "tgc": fmean(case.tgc for case in cases),
        "flagged": fmean(case.scored.assessment.flagged for case in cases),
    }
    return TrafficSample(name, fmean(not case.right for case in cases), measures)
