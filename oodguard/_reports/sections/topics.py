"""Topics that the baseline lacks, or has less of."""

from collections.abc import Sequence

import numpy as np

from oodguard._core.documents.blocks import Block, Examples, Quote, Section, Sentence
from oodguard._core.formatting import number
from oodguard._core.scored import Scored
from oodguard._core.vectors import Vectors
from oodguard._drift.comparison import Comparison
from oodguard._drift.window.observations import Observation, Units, vectors_of
from oodguard._drift.window.results import Cluster
from oodguard._reports.scope import LEAST_SCORED, ReportScope

_MOST_TOPICS = 6


def section(scope: ReportScope) -> Section | None:
    if scope.drift is None or scope.drift.result.verdict == "insufficient_data":
        return None
    found = [cluster for cluster in scope.drift.result.clusters if cluster.kind != "shrinking"]
    blocks: list[Block] = [_topic(scope, scope.drift, cluster) for cluster in found[:_MOST_TOPICS]]
    if not found:
        blocks.append(Sentence("No topic is new, and none has grown beyond chance."))
    elif len(found) > _MOST_TOPICS:
        more = f"These are {_MOST_TOPICS} of {len(found)}; `oodguard drift` lists them all."
        blocks.append(Sentence(more, aside=True))
    return Section("topics", "New and growing topics", tuple(blocks))


def _topic(scope: ReportScope, tested: Comparison, cluster: Cluster) -> Examples:
    before = _share_before(cluster, tested, scope.last_sample)
    then = "" if before is None else f"About {number(before, 'share')} {scope.span.last}; "
    return Examples(
        f"{cluster.kind.capitalize()} topic: {number(cluster.share, 'share')} of prompts",
        lines=(f"{then}{number(cluster.usual_share, 'share')} in the baseline.",),
        keywords=cluster.keywords,
        quotes=tuple(Quote(example.id, example.prompt) for example in cluster.examples),
        tone="warning" if cluster.kind == "new" else "plain",
    )


def _share_before(cluster: Cluster, tested: Comparison, earlier: Sequence[Scored]) -> float | None:
    """Estimates the topic's share of the period before.

    The topic is taken to be the ball around its examples that holds its share of this period.
    """
    alike = [each for each in earlier if each.assessment.baseline == tested.baseline.version]
    ids = {example.id for example in cluster.examples}
    examples = [each.vector for each in tested.scored if each.trace.id in ids]
    if len(alike) < LEAST_SCORED or not examples:
        return None
    center = np.mean(examples, axis=0)
    edge = np.quantile(_unit_vectors(tested.scored) @ center, 1 - cluster.share)
    return float(np.mean(_unit_vectors(alike) @ center >= edge))


def _unit_vectors(sample: Sequence[Scored]) -> Vectors:
    rows = [Observation.of(scored) for scored in sample]
    return vectors_of(Units.of(rows, np.random.default_rng(0)).rows)
