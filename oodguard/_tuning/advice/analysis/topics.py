"""Topics made on the spot, from words alone, so that advice needs no model and no baseline."""

from collections.abc import Sequence

import numpy as np

from oodguard._scoring.conformal.topics import Topic, find_topics
from oodguard._scoring.prompts.nearest import unit_length
from oodguard._scoring.text.words import terms, tokens

# Fewer leave no cluster large enough to compare modes in.
FEWEST_PROMPTS = 40
# These bound the time. There are two dimensions for each topic that may be found.
_MOST_FITTED = 3_000
_MOST_TERMS = 5_000
_DIMENSIONS = 48
_KEYWORDS = 3


def name_topics(topics: Sequence[Topic]) -> list[str]:
    """By their keywords. No two get the same name."""
    names: list[str] = []
    for number, topic in enumerate(topics, 1):
        name = ", ".join(topic.keywords[:_KEYWORDS]) or "topic"
        names.append(f"{name} {number}" if name in names or not topic.keywords else name)
    return names


def cluster_prompts(prompts: Sequence[str], rng: np.random.Generator) -> list[str] | None:
    """The name of each distinct prompt's topic. None where they are too few or too alike."""
    if len(prompts) < FEWEST_PROMPTS:
        return None
    # Imported here because scikit-learn takes a second to load, and tags do not need it.
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.utils.extmath import randomized_svd

    rows = rng.permutation(len(prompts))[:_MOST_FITTED]
    # A word that nearly all prompts have is the template's.
    counter = TfidfVectorizer(
        analyzer=_terms, min_df=2, max_df=0.95, max_features=_MOST_TERMS, sublinear_tf=True
    )
    sample = [prompts[row] for row in rows]
    try:
        fitted = counter.fit_transform(sample)
    except ValueError:  # No word is left.
        return None
    *_, axes = randomized_svd(fitted, _DIMENSIONS, random_state=int(rng.integers(2**31)))
    vectors = unit_length((counter.transform(prompts) @ axes.T).astype(np.float32))
    topics, centers = find_topics(vectors[rows], sample, rng)
    names = name_topics(topics)
    return [names[index] for index in (vectors @ centers.T).argmax(axis=1)]


def _terms(prompt: str) -> list[str]:
    written = tokens(prompt)
    return terms(written) + [mark for mark in written if not mark[0].isalnum()]
