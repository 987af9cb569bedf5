from dataclasses import replace

import numpy as np

from benchmarks.data import CachedEmbedder


def test_vectors_are_kept_by_fingerprint_and_text(embedder, tmp_path):
    texts, path = ["one", "two \ud800", "one"], tmp_path / "vectors.sqlite"
    first = CachedEmbedder(embedder, path).embed(texts)
    np.testing.assert_array_equal(first, embedder.embed(texts))

    mirror = replace(embedder.network, forward=lambda *batch: -embedder.network.forward(*batch))
    same_fingerprint = replace(embedder, network=mirror)
    other_fingerprint = replace(same_fingerprint, fingerprint="other")
    np.testing.assert_array_equal(CachedEmbedder(same_fingerprint, path).embed(texts), first)
    np.testing.assert_array_equal(CachedEmbedder(other_fingerprint, path).embed(texts), -first)
