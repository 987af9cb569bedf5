"""What every embedder promises."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

TEXTS = [
    "Where is my parcel?",
    "",
    "My package has not arrived yet",
    "Prove that there are infinitely many primes. " * 8,
    "nul \x00, a lone \ud800 surrogate, [SEP] and 🙂",
    "Where is my parcel?",
    " \n\t",
]


ON_TORCH = [
    pytest.param(name, marks=pytest.mark.slow) for name in ("on_torch", "multilingual", "static")
]


@pytest.fixture(scope="module", params=["int8", "full", *ON_TORCH])
def each(request):
    return request.getfixturevalue(request.param)


def test_gives_one_unit_row_for_each_text(each):
    vectors = each.embed(TEXTS)
    assert (vectors.shape, vectors.dtype) == ((len(TEXTS), each.dimensions), np.float32)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert each.embed([]).shape == (0, each.dimensions)


def test_like_meanings_are_close(each):
    parcel, package, primes = each.embed([TEXTS[0], TEXTS[2], TEXTS[3]])
    assert parcel @ package > parcel @ primes


def test_progress_counts_every_text(each):
    steps = []
    each.embed(TEXTS, steps.append)
    assert sum(steps) == len(TEXTS)


def test_a_vector_never_depends_on_its_batch(each):
    alone = np.vstack([each.embed([text]) for text in TEXTS])
    np.testing.assert_allclose(each.embed(TEXTS), alone, atol=1e-6)


@pytest.mark.parametrize("filler", [60, 500_000])
def test_a_long_text_is_read_at_both_ends(each, filler):
    def text(start, end):
        return f"{start * 4} {'and so it goes on ' * filler} {end * 4}"

    tax, poem = "What tax is due? ", "Write a poem on owls. "
    same, new_start, new_end = each.embed([text(tax, tax), text(poem, tax), text(tax, poem)])
    assert not np.allclose(same, new_start, atol=1e-4)
    assert not np.allclose(same, new_end, atol=1e-4)


def test_threads_may_share_it(each):
    expected = each.embed(TEXTS[:3])
    with ThreadPoolExecutor(4) as pool:
        for vectors in pool.map(each.embed, [TEXTS[:3]] * 8):
            np.testing.assert_allclose(vectors, expected, atol=1e-6)


@settings(max_examples=20)
@given(st.lists(st.text(st.characters(), max_size=30), min_size=1, max_size=4))
def test_any_text_has_the_same_vector_in_any_company(full, int8, texts):
    np.testing.assert_allclose(full.embed(texts)[0], full.embed(texts[:1])[0], atol=1e-6)
    np.testing.assert_array_equal(int8.embed(texts)[0], int8.embed(texts[:1])[0])
