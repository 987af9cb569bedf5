"""A period beside the baseline that scored it, from bounded samples."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from oodguard._core.vectors import Vectors
from oodguard._core.workspace import Workspace
from oodguard._drift.window.observations import excerpt
from oodguard._drift.window.results import DriftResult
from oodguard._drift.window.verdict import Distances, measure_distances
from oodguard._reports.scope import ReportScope
from oodguard._reports.span import Span
from oodguard._scoring.conformal.topics import Topic
from oodguard._scoring.store import assessments
from oodguard._server.dashboard.timeline import divide
from oodguard._trace.textless import has_text

TESTED = 600
"""Fewer than `oodguard drift` takes, because someone is waiting for a page."""
MEASURED = 250
"""Of each step of the period."""
MAPPED = 400
"""Of the period, and of the baseline."""

# With a screen: a few seconds of one core.
_EMBEDDED_CHARACTERS = 40_000
_MOST_STEPS = 14
_LEAST_MAPPED = 5


@dataclass(frozen=True, slots=True)
class TopicShare:
    topic: Topic
    share: float
    """Of the period's distinct prompts."""
    flagged: float | None


@dataclass(frozen=True, slots=True)
class Comparison:
    baseline: int
    result: DriftResult
    topics: list[TopicShare]
    left_out: int
    """Traces of the sample that another baseline scored."""


@dataclass(frozen=True, slots=True)
class Point:
    x: float
    y: float
    prompt: str
    key: int | None = None
    """None for a prompt of the baseline."""
    flagged: bool = False


def compare(workspace: Workspace, app: str, span: Span) -> Comparison | None:
    """None if nothing in the period has been scored."""
    scope = ReportScope(workspace, app, span, datetime.now(UTC))
    sample = scope.draw(span, TESTED)
    if (window := scope.window_of(sample)) is None:
        return None
    fitted, result = window.baseline.fitted, scope.test(window, _EMBEDDED_CHARACTERS)
    distinct = {scored.trace.prompt: scored for scored in window.scored}.values()
    seen = Counter(scored.topic for scored in distinct)
    flagged = Counter(scored.topic for scored in distinct if scored.assessment.flagged)
    topics = [
        TopicShare(topic, count / len(distinct), flagged[topic.index] / count if count else None)
        for topic in fitted.topics
        for count in [seen[topic.index]]
    ]
    return Comparison(window.baseline.version, result, topics, len(sample) - len(window.scored))


def distances(workspace: Workspace, app: str, span: Span) -> list[tuple[Span, Distances]]:
    """A step with too few distinct prompts is left out."""
    scope, measured = ReportScope(workspace, app, span, datetime.now(UTC)), []
    for step in divide(span, _MOST_STEPS):
        window, rng = scope.window_of(scope.draw(step, MEASURED)), np.random.default_rng(0)
        if window and (found := measure_distances(window.baseline.fitted, window.scored, rng)):
            measured.append((step, found))
    return measured


def embedding_map(workspace: Workspace, app: str, span: Span) -> list[Point]:
    """Prompts of the baseline and of the period, laid out so that like ones lie together."""
    with workspace.database.read() as connection:
        drawn = assessments.scored(connection, app, span.period, MAPPED)
    sample = [each for each in drawn if has_text(each.scored.trace)]
    window = ReportScope(workspace, app, span, datetime.now(UTC)).window_of(
        [s.scored for s in sample]
    )
    if window is None or len(window.scored) < _LEAST_MAPPED:
        return []
    fitted, rng = window.baseline.fitted, np.random.default_rng(0)
    ours = [s for s in sample if s.scored.assessment.baseline == window.baseline.version]
    rows = rng.permutation(len(fitted.fit_rows))[:MAPPED]
    labels = [(fitted.members[member].prompt, None, False) for member in fitted.fit_rows[rows]]
    places = _flatten(np.vstack([fitted.fit_vectors[rows], *(s.scored.vector for s in ours)]))
    return [
        Point(x, y, excerpt(fitted.core(prompt)), key, flagged)
        for (x, y), (prompt, key, flagged) in zip(
            places,
            [*labels, *((s.scored.trace.prompt, s.key, s.scored.assessment.flagged) for s in ours)],
            strict=True,
        )
    ]


def _flatten(vectors: Vectors) -> Sequence[Sequence[float]]:
    # Two principal components would lay a small new topic on top of the large old ones.
    from sklearn.manifold import TSNE

    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    perplexity = min(20, (len(vectors) - 1) / 3)
    layout = TSNE(perplexity=perplexity, max_iter=350, angle=0.8, random_state=0)
    places = layout.fit_transform(vectors / np.maximum(lengths, 1e-9))
    return [(float(x), float(y)) for x, y in np.nan_to_num(places)]
