"""New, growing and shrinking topics. They explain a verdict and take no part in it."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from scipy.stats import false_discovery_control, hypergeom

from oodguard._core.vectors import Vectors
from oodguard._drift.window.observations import vectors_of
from oodguard._drift.window.parts import Rows, Sides, task_scores
from oodguard._drift.window.permutation import Floats
from oodguard._drift.window.results import Cluster, ExamplePrompt
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.text.keywords import keywords

_FALSE_DISCOVERIES = 0.05
_FALSE_DISCOVERIES_IN_A_CHANGED_MIX = 0.2
"""Once the mix is known to have changed, the likeliest topics are better than none."""
_UNFAMILIAR = 0.15
"""The share of usual prompts, by task score, among which new topics are looked for."""
# The share of usual prompts, by task score, that count as far from every topic.
_STRAY = 0.02
_CLOSE = 0.8
"""Prompts of a new topic are this close, as a share of the usual distance between two prompts."""
# Two like prompts may be one person rephrasing.
_LEAST_MEMBERS = 3
# A group of which the baseline has a fifth of the window's share is a known topic that grew.
_NEW_FACTOR = 5
# Average linkage holds the distance of every pair.
_MOST_CLUSTERED = 1_500
_MOST_NEW = 8
_EXAMPLES = 3


def changed_topics(
    baseline: FittedBaseline, sides: Sides, *, mix_changed: bool
) -> tuple[Cluster, ...]:
    """New topics, largest first, then the baseline's topics by how much their share has moved."""
    new = list(_new_topics(sides))
    background = [baseline.core(row.trace.prompt) for row in sides.usual[:500]] if new else []
    clusters = [
        Cluster(
            kind="new",
            keywords=keywords([[baseline.core(row.trace.prompt) for row in rows]], background)[0],
            count=len(rows),
            share=len(rows) / len(sides.whole_window),
            usual_share=usual_share,
            examples=_most_typical(baseline, rows),
        )
        for rows, usual_share in new
    ]
    taken = {row for rows, _ in new for row in rows}
    known = [row for row in sides.window if row not in taken]
    rate = _FALSE_DISCOVERIES_IN_A_CHANGED_MIX if mix_changed else _FALSE_DISCOVERIES
    return (*clusters, *_moved_topics(baseline, sides, known, rate))


def _new_topics(sides: Sides) -> Iterator[tuple[Rows, float]]:
    """Groups of unfamiliar prompts that are mostly the window's, each with its usual share."""
    usual, window = sides.held_out, sides.whole_window
    if not usual:
        return
    edge, far_edge = np.quantile(task_scores(usual), [1 - _UNFAMILIAR, 1 - _STRAY])
    pooled = [row for row in (*usual, *window) if row.task_score > edge]
    in_window = set(window)
    groups = _close_groups(pooled, _CLOSE * _usual_distance(usual))
    inside = [[row for row in group if row in in_window] for group in groups]
    counts, sizes = np.array([*map(len, inside)]), np.array([*map(len, groups)])
    p_values = np.asarray(hypergeom.sf(counts - 1, len(usual) + len(window), sizes, len(window)))
    excess = [g for g in np.flatnonzero(_discoveries(p_values)) if counts[g] >= _LEAST_MEMBERS]
    usual_vectors = vectors_of(sides.usual)
    usual_shares = {group: _share_near(inside[group], usual_vectors) for group in excess}
    new = [g for g in excess if counts[g] / len(window) > _NEW_FACTOR * usual_shares[g]]
    chosen = sorted(new, key=lambda group: -counts[group])[:_MOST_NEW]
    yield from ((inside[group], usual_shares[group]) for group in chosen)

    # Unfamiliar prompts that share no topic are shown together.
    taken = {row for group in chosen for row in groups[group]}
    strays = [row for row in pooled if row.task_score > far_edge and row not in taken]
    ours = [row for row in strays if row in in_window]
    chance = hypergeom.sf(len(ours) - 1, len(usual) + len(window), len(strays), len(window))
    if len(ours) >= _LEAST_MEMBERS and chance < _FALSE_DISCOVERIES / 5:
        yield ours, (len(strays) - len(ours)) / len(usual)


def _share_near(group: Rows, usual: Vectors) -> float:
    """The share of usual prompts that are as close to the group as its typical member is."""
    vectors = vectors_of(group)
    total = vectors.sum(axis=0)
    to_the_others = (vectors @ total - 1) / (len(group) - 1)
    return float(np.mean(usual @ total / len(group) >= np.median(to_the_others)))


def _usual_distance(rows: Rows) -> float:
    vectors = vectors_of(rows[:300])
    return float(np.median(1 - vectors @ vectors.T))


def _close_groups(rows: Rows, distance: float) -> list[Rows]:
    """Average-linkage clusters of an even sample; each other row joins its nearest if close."""
    if len(rows) < _LEAST_MEMBERS:
        return []
    vectors = vectors_of(rows)
    sample = vectors[:: len(rows) // _MOST_CLUSTERED + 1]
    apart = squareform(np.maximum(1 - sample @ sample.T, 0), checks=False)
    labels = fcluster(linkage(apart, "average"), distance, "distance")
    if len(sample) < len(rows):
        cosines = vectors @ sample.T
        labels = np.where(1 - cosines.max(axis=1) <= distance, labels[cosines.argmax(axis=1)], 0)
    groups = (np.flatnonzero(labels == label).tolist() for label in np.unique(labels[labels > 0]))
    return [[rows[row] for row in group] for group in groups if len(group) >= _LEAST_MEMBERS]


def _moved_topics(
    baseline: FittedBaseline, sides: Sides, known: Rows, rate: float
) -> list[Cluster]:
    """Shares are tested among `known`, so that a new topic does not make all others shrink."""
    if not known:
        return []
    usual, window = (
        np.bincount([row.topic for row in rows], minlength=len(baseline.topics))
        for rows in (sides.usual, known)
    )
    chance = hypergeom(usual.sum() + window.sum(), usual + window, window.sum())
    p_values = np.minimum(2 * np.minimum(chance.cdf(window), chance.sf(window - 1)), 1)
    clusters = []
    for index in np.flatnonzero(_discoveries(p_values, rate)).tolist():
        share, usual_share = window[index] / len(sides.window), usual[index] / len(sides.usual)
        grew = window[index] / len(known) > usual_share
        if grew != (share > usual_share):
            continue
        members = [row for row in (known if grew else sides.usual) if row.topic == index]
        clusters.append(
            Cluster(
                kind="growing" if grew else "shrinking",
                keywords=baseline.topics[index].keywords,
                count=int(window[index]),
                share=float(share),
                usual_share=float(usual_share),
                examples=_most_typical(baseline, members),
            )
        )
    return sorted(clusters, key=lambda cluster: -abs(cluster.share - cluster.usual_share))


def _discoveries(p_values: Floats, rate: float = _FALSE_DISCOVERIES) -> NDArray[np.bool_]:
    """Benjamini and Hochberg's procedure."""
    adjusted = false_discovery_control(np.clip(p_values, 0, 1)) if len(p_values) else p_values
    return np.atleast_1d(adjusted) <= rate


def _most_typical(baseline: FittedBaseline, rows: Rows) -> tuple[ExamplePrompt, ...]:
    vectors = vectors_of(rows)
    order = np.argsort(-vectors @ vectors.mean(axis=0), kind="stable")
    return tuple(rows[row].example(baseline) for row in order[:_EXAMPLES])
