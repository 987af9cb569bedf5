"""What charts show of a stored period: each trace beside the baseline that scored it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oodguard._core.vectors import Vectors
from oodguard._core.workspace import Workspace
from oodguard._drift.window.observations import excerpt
from oodguard._drift.window.verdict import Distances, measure_distances
from oodguard._scoring.baselines import StoredBaseline, load_baseline
from oodguard._scoring.store import assessments
from oodguard._scoring.store.assessments import StoredScored
from oodguard._trace.errors import NoBaselineError
from oodguard._trace.records import Period
from oodguard._trace.textless import has_text

MEASURED = 250
"""Traces behind one point of a distance's chart. A page draws up to 14, while someone waits."""

# Of the period, and of the baseline: t-SNE lays out that many in a few seconds.
_MAPPED = 400
# t-SNE needs some neighbours for each point.
_LEAST_MAPPED = 5
# A baseline that scored fewer of a sample gives way to an earlier one that scored more.
_ENOUGH_SCORED = 100


@dataclass(frozen=True, slots=True)
class MapPoint:
    x: float
    y: float
    prompt: str
    key: int | None = None
    """None for a prompt of the baseline."""
    flagged: bool = False


def draw_scored(workspace: Workspace, app: str, period: Period, most: int) -> list[StoredScored]:
    """A repeatable uniform sample of the scored traces that have their text, in order of time."""
    if not workspace.settings.privacy.keep_text:  # Text about to be dropped must not live on.
        return []
    with workspace.database.read() as connection:
        drawn = assessments.scored(connection, app, period, most)
    return [each for each in drawn if has_text(each.scored.trace)]


def _of_one_baseline(
    workspace: Workspace, drawn: Sequence[StoredScored]
) -> tuple[StoredBaseline, list[StoredScored]] | None:
    """The latest baseline that scored enough of them, or else the most, and those that it scored.

    The vectors of two baselines cannot be compared.
    """
    used = Counter(each.scored.assessment.baseline for each in reversed(drawn))
    if not used:
        return None
    version = max(used, key=lambda version: min(used[version], _ENOUGH_SCORED))
    try:
        baseline = load_baseline(workspace, drawn[0].app, version)
    except NoBaselineError:  # Erased by `forget`.
        return None
    return baseline, [each for each in drawn if each.scored.assessment.baseline == version]


def distances_in(workspace: Workspace, app: str, period: Period) -> Distances | None:
    """How far its prompts lie from the baseline that scored them. None with too few of them."""
    if not (found := _of_one_baseline(workspace, draw_scored(workspace, app, period, MEASURED))):
        return None
    baseline, drawn = found
    scored = [each.scored for each in drawn]
    return measure_distances(baseline.fitted, scored, np.random.default_rng(0))


def embedding_map(workspace: Workspace, app: str, period: Period) -> list[MapPoint]:
    """Prompts of the baseline and of the period, laid out so that like ones lie together."""
    found = _of_one_baseline(workspace, draw_scored(workspace, app, period, _MAPPED))
    if found is None or len(found[1]) < _LEAST_MAPPED:
        return []
    fitted, ours = found[0].fitted, found[1]
    rows = np.random.default_rng(0).permutation(len(fitted.fit_rows))[:_MAPPED]
    labels = [(fitted.members[member].prompt, None, False) for member in fitted.fit_rows[rows]]
    places = _flatten(np.vstack([fitted.fit_vectors[rows], *(s.scored.vector for s in ours)]))
    return [
        MapPoint(x, y, excerpt(fitted.core(prompt)), key, flagged)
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
