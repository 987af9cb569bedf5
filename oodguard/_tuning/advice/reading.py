"""Reading a bounded sample of an app's traces, and choosing the verdicts to trust."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from sqlalchemy import Connection

from oodguard._ingest.store import traces
from oodguard._ingest.store.traces import StoredTrace
from oodguard._review.rules.weights import random_sample
from oodguard._review.store import current_verdicts, queue
from oodguard._scoring.text.words import both_ends
from oodguard._trace.records import Period, Trace, answered_by_fallback
from oodguard._trace.textless import has_text
from oodguard._tuning.advice import store
from oodguard._tuning.advice.analysis.instructions import Instructions
from oodguard._tuning.advice.analysis.outcomes import Outcome, name_of
from oodguard._tuning.advice.analysis.result import Basis
from oodguard._tuning.advice.analysis.selection import Matching, like_traffic, sample_by_prompt

# A sample is drawn from this many times its size of the newest, so that the time is bounded.
_LOOKED_AT_PER_READ = 20
_MOST_TAGS_LISTED = 20
# Characters. All the outcomes are held at once, so this bounds the memory.
_LONGEST_TEXT = 8_000
# A mode's instruction is in all of its prompts, so a sample finds it as well as all would.
_READ_FOR_INSTRUCTIONS = 3_000


@dataclass(slots=True)
class Reading:
    basis: Basis
    instructions: Instructions
    outcomes: list[Outcome] = field(default_factory=list)
    tags: dict[str, dict[int, str]] = field(default_factory=dict)
    """For each tag that was asked for, in lower case, its value by the trace's key."""
    tag_names: set[str] = field(default_factory=set)


def read_judged(
    connection: Connection, app: str, period: Period, tags: Sequence[str], most: int
) -> Reading:
    limit = most * _LOOKED_AT_PER_READ
    keys, found = sample_by_prompt(store.judged_prompts(connection, app, period, limit), most)
    instructions = _instructions(connection, keys)
    reading = Reading(Basis(), instructions, tags={name.lower(): {} for name in tags})
    matching = Matching()
    for page in traces.pages_by_size(connection, sorted(keys)):
        verdicts = current_verdicts.by_keys(connection, page)
        for stored in traces.by_keys(connection, page, whole=False):
            key, trace, verdict = stored.key, stored.trace, verdicts.get(stored.key)
            if answered_by_fallback(trace):
                continue
            _note_tags(reading, key, trace)
            if not verdict or verdict.correct is None:
                missed = Outcome.of(key, trace, instructions, correct=False, truth=trace.expected)
                matching.note_undecided(missed, trace)
                continue
            truth, reviewed = verdict.answer or trace.expected, not verdict.volunteered
            outcome = Outcome.of(
                key, trace, instructions, correct=verdict.correct, reviewed=reviewed, truth=truth
            )
            reading.outcomes.append(outcome)
            if verdict.correct and verdict.source == "expected":
                matching.note_match(outcome)

    counted = matching.wrong()
    judged = reading.outcomes + counted
    reading.outcomes = [outcome for outcome in judged if not outcome.reviewed]
    thinned = None
    # The queue picks suspects, so its verdicts are used only where they are most of what is known.
    if 2 * len(reading.outcomes) < len(judged):
        sample = random_sample(queue.selected(connection, app, period, limit))
        thinned = like_traffic(judged, {item.key: weight for item, weight in sample.weighted})
        reading.outcomes = thinned or judged
    left_out = len(judged) - len(reading.outcomes)
    reading.basis = Basis(
        found=found,
        sampled=len(keys),
        newest_only=found == limit,
        used=len(reading.outcomes),
        reviewed=sum(outcome.reviewed for outcome in reading.outcomes),
        reviewed_left_out=0 if thinned else left_out,
        thinned_out=left_out if thinned else 0,
        instructions_set_aside=bool(instructions),
        unmatched_wrong=len(counted),
        unmatched_left_out=len(matching.unmatched) - len(counted),
    )
    return reading


def read_with_context(connection: Connection, app: str, period: Period, most: int) -> list[Trace]:
    among = most * _LOOKED_AT_PER_READ
    keys, _ = sample_by_prompt(store.prompts_with_context(connection, app, period, among), most)
    stored = (each.trace for each in read_traces(connection, keys))
    return [_shortened(trace) for trace in stored if not answered_by_fallback(trace)]


def read_traces(connection: Connection, keys: Sequence[int]) -> Iterator[StoredTrace]:
    return traces.each(connection, sorted(keys), whole=False)


def _instructions(connection: Connection, keys: Sequence[int]) -> Instructions:
    some = np.random.default_rng(0).permutation(keys)[:_READ_FOR_INSTRUCTIONS]
    found = (stored.trace for stored in read_traces(connection, some.tolist()))
    return Instructions.learn(
        ((name_of(trace.mode), name_of(trace.persona)), trace.prompt)
        for trace in found
        if has_text(trace)
    )


def _note_tags(reading: Reading, key: int, trace: Trace) -> None:
    for name, value in trace.tags.items():
        if name.lower() in reading.tags and (label := name_of(value)):
            reading.tags[name.lower()][key] = label
        if len(reading.tag_names) < _MOST_TAGS_LISTED:
            reading.tag_names.add(name_of(name) or "")


def _shortened(trace: Trace) -> Trace:
    def short(text: str | None) -> str | None:
        return text and both_ends(text, _LONGEST_TEXT)

    return replace(
        trace,
        prompt=both_ends(trace.prompt, _LONGEST_TEXT),
        context=short(trace.context),
        reasoning=short(trace.reasoning),
        answer=short(trace.answer),
        system=None,
        tool_calls=(),
    )
