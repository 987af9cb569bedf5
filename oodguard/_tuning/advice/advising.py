"""Advice for one app, from its stored verdicts. It needs no baseline, worker or model."""

from dataclasses import replace

import numpy as np

from oodguard._core.apps import chosen_app
from oodguard._core.workspace import Workspace
from oodguard._trace.records import Period
from oodguard._tuning.advice.analysis.generic import context_use, same_answers
from oodguard._tuning.advice.analysis.length import length_effect
from oodguard._tuning.advice.analysis.modes import compare_modes
from oodguard._tuning.advice.analysis.outcomes import Outcomes
from oodguard._tuning.advice.analysis.personas import persona_spread
from oodguard._tuning.advice.analysis.result import Advice
from oodguard._tuning.advice.reading import read_judged, read_with_context
from oodguard._tuning.advice.topics import USUAL_TAGS, find_topics

# It gives an accuracy to half a point, and fits in a few hundred megabytes.
MOST_READ = 50_000
# Reading how a trace uses its context costs about ten times as much as reading its verdict.
_JUDGED_PER_CONTEXT = 10


def advise(
    workspace: Workspace,
    app: str | None,
    period: Period,
    topic_tag: str | None = None,
    most: int = MOST_READ,
) -> Advice:
    """By default for the only app. The same stored traces always give the same advice."""
    app, rng = chosen_app(workspace, app), np.random.default_rng(0)
    with workspace.database.read() as connection:
        tags = (topic_tag,) if topic_tag else USUAL_TAGS
        reading = read_judged(connection, app, period, tags, most)
        personal = read_with_context(connection, app, period, most // _JUDGED_PER_CONTEXT)
    topics = find_topics(workspace, app, reading, topic_tag, rng)
    rows = reading.outcomes
    outcomes = Outcomes.of(rows, [topics.by_key.get(row.key) for row in rows])
    overall, by_topic = compare_modes(outcomes, rng)
    with_mode = sum(each.traces for each in overall.modes)
    return Advice(
        app=app,
        period=period,
        basis=replace(reading.basis, without_mode=len(rows) - with_mode),
        overall=overall,
        topics=by_topic,
        topics_from=topics.source,
        topic_tag=topics.tag,
        length=length_effect(outcomes),
        personas=persona_spread(outcomes, rng),
        context_use=context_use(personal),
        same_answers=same_answers(personal),
    )
