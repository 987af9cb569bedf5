import numpy as np
import pytest
from scipy.spatial.distance import cdist

from oodguard._scoring.prompts import nearest
from oodguard._scoring.prompts.nearest import Index, on_grid, unit_length


def clustered(count, seed):
    centers = np.random.default_rng(0).normal(size=(40, 48))
    rng = np.random.default_rng(seed)
    return on_grid(unit_length(rng.choice(centers, count) + 0.6 * rng.normal(size=(count, 48))))


@pytest.fixture(params=["whole", "cells"])
def index(request, monkeypatch):
    if request.param == "cells":
        monkeypatch.setattr(nearest, "_LARGEST_WHOLE", 500)
        monkeypatch.setattr(nearest, "_CELL_ROWS", 50)
    index = Index.build(clustered(3_000, seed=1), np.arange(3_000) // 3)
    assert (len(index.centers) > 0) == (request.param == "cells")
    return index


def test_it_agrees_with_scipy(index):
    queries = clustered(100, seed=2)
    rows, cosines = index.nearest(queries, 5)
    distances = cdist(queries, index.vectors, "cosine")
    assert np.mean(rows[:, 0] == distances.argmin(axis=1)) >= 0.97
    assert 1 - cosines == pytest.approx(np.sort(distances)[:, :5], abs=0.005)


def test_the_result_is_the_same_to_the_bit_in_any_batch(index):
    queries = clustered(70, seed=3)
    together = index.nearest(queries, 20)
    alone = zip(*(index.nearest(query[None], 20) for query in queries), strict=True)
    for whole, pieces in zip(together, alone, strict=True):
        assert np.array_equal(whole, np.concatenate(pieces))


def test_a_unit_can_be_left_out(index):
    rows, _ = index.nearest(index.vectors[:90], 20, without=index.units[:90])
    assert not (index.units[rows] == index.units[:90, None]).any()


def test_a_sifted_search_finds_just_what_the_whole_one_does(monkeypatch):
    monkeypatch.setattr(nearest, "_LEAST_SIFTED", 1_000)
    fading = 0.85 ** np.arange(48)
    vectors = on_grid(unit_length(clustered(3_000, seed=1) * fading))
    vectors[:200] = vectors[200:400]  # Ties must fall as they do in a batch.
    index = Index.build(vectors, np.arange(3_000))
    queries = on_grid(unit_length(np.vstack([clustered(80, 2) * fading, clustered(20, 3)])))
    together = index.nearest(queries, 5)
    alone = zip(*(index.nearest(query[None], 5) for query in queries), strict=True)
    for whole, pieces in zip(together, alone, strict=True):
        assert np.array_equal(whole, np.concatenate(pieces))
    assert 20 < sum(index._sieve.nearest(query, 5) is not None for query in queries) < 100
