"""A quick embedder, for tests of statistics that need thousands of texts and no meaning."""

import zlib

import numpy as np

from oodguard._scoring.conformal.fitting import fit_baseline


class HashedWords:
    name = fingerprint = "hashed words"
    dimensions = 64

    def embed(self, texts, advance=None):
        vectors = np.full((len(texts), self.dimensions), 0.01, dtype=np.float32)
        for row, text in enumerate(texts):
            for word in text.lower().split():
                vectors[row, zlib.crc32(word.encode(errors="replace")) % self.dimensions] += 1
        if advance:
            advance(len(texts))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


HASHED = HashedWords()


def fit(traces, **options):
    return fit_baseline(traces, HASHED, **options)


def assess(baseline, traces):
    return [scored.assessment for scored in baseline.assess(traces, HASHED)]


def flagged_share(baseline, traces):
    return np.mean([assessment.flagged for assessment in assess(baseline, traces)])


def codes(assessment):
    return {reason.code for reason in assessment.reasons}
