"""Each judged trace's topic: from a tag, else from the baseline, else from clusters of prompts."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from oodguard._core.store.schema import pages
from oodguard._core.workspace import Workspace
from oodguard._scoring.baselines import load_baseline
from oodguard._scoring.text.words import both_ends
from oodguard._trace.errors import InputError, NotFoundError
from oodguard._trace.textless import has_text
from oodguard._tuning.advice import store
from oodguard._tuning.advice.analysis.result import TopicSource
from oodguard._tuning.advice.analysis.topics import cluster_prompts, name_topics
from oodguard._tuning.advice.reading import Reading, read_traces

USUAL_TAGS = ("topic", "task", "category", "intent", "subject", "domain")

# Topics must come from a source that knows most of the traces.
_LEAST_COVERED = 0.8
# Values that hardly recur are ids or free text.
_LEAST_A_VALUE = 5
# A question's subject shows at its two ends.
_CHARACTERS_CLUSTERED = 600


@dataclass(frozen=True, slots=True)
class Topics:
    source: TopicSource | None = None
    by_key: Mapping[int, str] = field(default_factory=dict)
    tag: str | None = None


def find_topics(
    workspace: Workspace, app: str, reading: Reading, tag: str | None, rng: np.random.Generator
) -> Topics:
    if not reading.outcomes:
        return Topics()
    if tag:
        return _from_named_tag(reading, tag)
    return (
        _from_usual_tag(reading)
        or _from_baseline(workspace, app, reading)
        or _from_clusters(workspace, reading, rng)
    )


def _from_named_tag(reading: Reading, tag: str) -> Topics:
    if values := reading.tags[tag.lower()]:
        return Topics("tag", values, tag)
    known = ", ".join(sorted(reading.tag_names))
    mend = f"Choose among: {known}." if known else "They have no tags: leave it out."
    raise InputError(f"No judged trace has the tag {tag[:100]!r}. {mend}")


def _from_usual_tag(reading: Reading) -> Topics | None:
    """The first that tells traces apart, or else one that says that all are of one topic."""
    usable = []
    for name, by_key in reading.tags.items():
        values = Counter(by_key[row.key] for row in reading.outcomes if row.key in by_key)
        if values.total() >= max(len(reading.outcomes) / 2, _LEAST_A_VALUE * len(values)):
            usable.append((len(values) > 1, Topics("tag", by_key, name)))
    return max(usable, key=lambda each: each[0])[1] if usable else None


def _from_baseline(workspace: Workspace, app: str, reading: Reading) -> Topics | None:
    keys = [outcome.key for outcome in reading.outcomes]
    scored: dict[int, tuple[int, int]] = {}
    with workspace.database.read() as connection:
        for page in pages(keys):
            scored |= store.topics_of(connection, page)
    versions = Counter(version for version, _ in scored.values())
    if max(versions.values(), default=0) < _LEAST_COVERED * len(keys):
        return None
    ((chosen, _),) = versions.most_common(1)
    try:
        names = name_topics(load_baseline(workspace, app, chosen).fitted.topics)
    except NotFoundError:  # Erased by `forget`.
        return None
    by_key = {
        key: names[topic]
        for key, (version, topic) in scored.items()
        if version == chosen and topic < len(names)
    }
    return Topics("baseline", by_key)


def _from_clusters(workspace: Workspace, reading: Reading, rng: np.random.Generator) -> Topics:
    question = reading.instructions.without
    one_of_each = {outcome.question: outcome.key for outcome in reading.outcomes}
    with workspace.database.read() as connection:
        prompts = {
            stored.key: both_ends(question(stored.trace.prompt), _CHARACTERS_CLUSTERED)
            for stored in read_traces(connection, sorted(one_of_each.values()))
            if has_text(stored.trace)
        }
    if not (names := cluster_prompts(list(prompts.values()), rng)):
        return Topics()
    named = dict(zip(prompts, names, strict=True))
    found = ((row.key, named.get(one_of_each[row.question])) for row in reading.outcomes)
    return Topics("clusters", {key: name for key, name in found if name})
