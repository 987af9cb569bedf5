"""Puts an episode into words, from the traces around it."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from statistics import median

import numpy as np

from oodguard._core.scored import Scored
from oodguard._drift.episodes.episodes import Episode
from oodguard._drift.monitors.mix import topic_shares
from oodguard._drift.monitors.observations import Observations
from oodguard._drift.monitors.observer import Observer
from oodguard._drift.monitors.registry import symptom_of
from oodguard._incidents.incident import EXPLAINED_STEP, TAG, Evidence, NewTraffic, next_step
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.measures.stored import PROMPT_AXES
from oodguard._scoring.measures.table import Floats, Mask
from oodguard._scoring.text.keywords import keywords
from oodguard._scoring.text.words import word_count
from oodguard._trace.records import Trace
from oodguard._trace.textless import has_text, label_tags

_EXAMPLES = 5
# Enough calls to tell shares to a few points. An open incident is described again and again.
_MOST_COMPARED = 500
# Fewer unaffected calls give no shares to set a suspect against, so the baseline's are added.
_LEAST_OTHERS = 20
# A median length that has moved by less than a quarter is not worth a line in an alert.
_LEVEL_MOVED = 1.25
# ADWIN cannot tell a step in fewer, and is slow to import.
_LEAST_VALUES = 20
# A topic is where the new traffic is if it has this many times its usual share of those calls,
# and more of them than a stray or two.
_CROWDED, _LEAST_OF_THE_NEW = 1.5, 0.1

_MOST = 4
# Two calls may share a value by chance, and so may a few points more of the calls.
_LEAST_CALLS = 3
_LEAST_EXCESS = 0.3
# A longer value is free text, which must not reach an alert.
_LONGEST_VALUE = 64
# A version or a temperature takes a few values around one incident, and a measurement many.
_MOST_SETTINGS = 5
_NUMBER = re.compile(r"[-+$]?[\d.,]+(?:e-?\d+)?")
_OUTCOME = re.compile(
    r"(?:cost|price|latency|duration|elapsed|tokens|length|score|reward|rating|success|correct"
    r"|outcome|\bok)(?:_[a-z]{1,7})?\Z",
    re.IGNORECASE,
)
_SETTING = re.compile(r"max|limit|budget|version|threshold|tier|model|mode", re.IGNORECASE)


def describe(
    episode: Episode, around: Mapping[int, Scored], observer: Observer
) -> tuple[int, int, Evidence, NewTraffic | None]:
    """The rows of the onset and of the last call that showed it, the evidence, and what is new.

    `around` starts a little before the onset, by row.
    """
    usual, lead = observer.usual.seen, _short(episode.lead)
    calls = observer.observe(list(around.values()), list(around))
    onset = episode.lead_onset
    symptom, changed = symptom_of(episode.lead), calls[calls.rows >= onset]
    shown = symptom.shows(calls, changed, usual)
    if symptom.by_window:
        known = ~np.isnan(shown)
        if (step := locate_onset(shown[known])) is not None and calls.rows[0] <= onset:
            onset = min(int(calls.rows[known][step]), episode.row)
    opened = max(episode.row, onset)
    inside = (calls.rows >= onset) & (calls.rows <= _last_row(calls, shown, onset, opened))
    since, rows = calls[inside], calls.rows[inside & (shown == 1)].tolist()
    during, affected = [around[row] for row in since.rows.tolist()], [around[row] for row in rows]

    # Failed calls are part of usual traffic, but not of the baseline.
    left_out = observer.usual.failure_rate * (lead == "failed")
    before = symptom.shows(usual, changed, usual)
    usually = left_out + _share(before)
    size = of_lead = _counted(shown[inside], symptom.phrase, usually)
    if lead in PROMPT_AXES:
        flagged = np.array([each.assessment.flagged for each in during], np.float64)
        size = _counted(flagged, "flagged", observer.baseline.flag_rate)
    signals = {_short(signal): (signal, began) for signal, began in episode.signals.items()}
    if "collapsed" in signals:  # Which says the same, and more.
        signals.pop("shorter_reasoning", None)
    # A monitor's tests of single tools would each say the same.
    told = {symptom_of(signal).phrase: name for name, (signal, _) in reversed(signals.items())}
    kept = (told | {symptom.phrase: lead}).values()
    lines = {n: _since_its_onset(*each, calls, usual) for n, each in signals.items() if n in kept}
    lines[lead] = of_lead if affected else None
    moved = [line for line in lines.values() if line]
    if not affected and moved:  # The lead has recovered, and other signals keep it open.
        size = moved[0]
    moved += _new_models(during, observer.traces) if "new_model" in signals else []
    moved += _topic_moves(since, usual) if {"mix.mix", "later_mix.mix"} & {*episode.signals} else []
    moved += _reason_codes(affected) if lead in PROMPT_AXES else []
    moved += _levels([each.trace for each in during if has_text(each.trace)], observer.traces)

    others = [around[row].trace for row in calls.rows[(shown == 0) & ~inside].tolist()]
    if len(others) < _LEAST_OTHERS:
        others += observer.traces
    traces = [each.trace for each in affected[:_MOST_COMPARED]]
    expected = usually * len(traces) / (_share(shown[inside]) or 1)
    blamed = _blamed(
        episode.lead, dict(zip(rows, traces, strict=False)), expected, before, observer
    )
    last = rows[-1] if rows else max(around, default=episode.row)
    return (
        min(onset, episode.onset_row) if episode.harm_row else onset,
        last,
        Evidence(
            size=size,
            moved=tuple(line for line in moved if line != size),
            involved=_by_field(blamed, len(traces))
            | suspects(traces, others[:_MOST_COMPARED], observer.baseline),
            keywords=_keywords(traces, observer) if episode.kind == "input_drift" else (),
            examples=_examples(sorted(chain(*blamed.values())) or rows, around),
            next_step=_next_step(episode),
        ),
        _new_traffic(since, shown[inside] == 1, usual) if "input_drift" in episode.kinds else None,
    )


def _new_traffic(since: Observations, affected: Mask, usual: Observations) -> NewTraffic | None:
    """Odd prompts if most of the affected ones are, and else the topics that they crowd into."""
    if not affected.any():
        return None
    if since.odd[affected].mean() >= 0.5:
        return NewTraffic(float(since.odd.mean()))
    here, before = topic_shares(since[affected], usual), topic_shares(usual, usual)
    topics = np.flatnonzero((here >= _CROWDED * before) & (here >= _LEAST_OF_THE_NEW)).tolist()
    return NewTraffic(float(np.isin(since.topics, topics).mean()), topics) if topics else None


def _short(signal: str) -> str:
    return signal.partition(".")[2]


def _last_row(calls: Observations, shown: Floats, onset: int, opened: int) -> int:
    """Where the symptom ends, so that the calm after a change does not dilute its size."""
    known = (calls.rows >= onset) & ~np.isnan(shown)
    if not known.any():
        return opened
    hits = shown[known]
    return max(int(calls.rows[known][np.cumsum(hits - hits.mean() / 2).argmax()]), opened)


def _since_its_onset(
    signal: str, onset: int, calls: Observations, usual: Observations
) -> str | None:
    """A signal may begin and end at other calls than the lead. None if none of these show it."""
    symptom, changed = symptom_of(signal), calls[calls.rows >= onset]
    shown, usually = (symptom.shows(each, changed, usual) for each in (calls, usual))
    inside = (calls.rows >= onset) & (calls.rows <= _last_row(calls, shown, onset, onset))
    if not (shown[inside] == 1).any():
        return None
    return _counted(shown[inside], symptom.phrase, _share(usually))


def _share(shown: Floats) -> float:
    known = shown[~np.isnan(shown)]
    return float(known.mean()) if len(known) else 0.0


def _counted(shown: Floats, phrase: str, usually: float) -> str:
    """
    >>> _counted(np.r_[np.ones(412), np.zeros(2538), np.nan], "flagged", 0.01)
    '14% flagged, usually 1%; 412 of 2,950'
    """
    hits, count = int(np.nansum(shown)), int((~np.isnan(shown)).sum())
    rate = f"{usually:.1%}" if 0 < usually < 0.0095 else f"{usually:.0%}"
    return f"{hits / max(count, 1):.0%} {phrase}, usually {rate}; {hits:,} of {count:,}"


def _new_models(during: Sequence[Scored], usual: Sequence[Trace]) -> list[str]:
    def commonest(traces: Iterable[Trace]) -> str:
        counts = Counter(trace.model for trace in traces if trace.model)
        return ", ".join(name[:_LONGEST_VALUE] for name, _ in counts.most_common(_MOST))

    new = commonest(each.trace for each in during if each.features.get("new_model"))
    return [f"model: {new}, usually {commonest(usual)}"] if new else []


def _topic_moves(since: Observations, usual: Observations) -> list[str]:
    now, before = topic_shares(since, usual), topic_shares(usual, usual)
    return [
        f"topic {topic} has {now[topic]:.0%} of calls, usually {before[topic]:.0%}"
        for topic in np.argsort(-np.abs(now - before), kind="stable")[:3]
    ]


def _reason_codes(affected: Sequence[Scored]) -> list[str]:
    codes = Counter(
        reason.code
        for scored in affected
        for reason in scored.assessment.reasons
        if reason.axis in PROMPT_AXES
    )
    common = ", ".join(f"{code} ({count:,})" for code, count in codes.most_common(3))
    return [f"commonest reasons: {common}"] if common else []


def _levels(traces: Sequence[Trace], usual: Sequence[Trace]) -> list[str]:
    lines = []
    for part in ("reasoning", "answer"):
        now, before = (
            [word_count(text) for trace in group if (text := getattr(trace, part))]
            for group in (traces, usual[:_MOST_COMPARED])
        )
        if now and before:
            low, high = sorted((median(now), median(before)))
            if high > _LEVEL_MOVED * low + 2:
                words = round(median(now))
                length = "1 word" if words == 1 else f"{words:,} words"
                lines.append(f"median {part}: {length}, usually {median(before):,.0f}")
    return lines


def _keywords(affected: Sequence[Trace], observer: Observer) -> tuple[str, ...]:
    cores, usual = (
        [observer.baseline.core(trace.prompt) for trace in group if has_text(trace)]
        for group in (affected, observer.traces[:_MOST_COMPARED])
    )
    return keywords([cores], usual)[0] if cores else ()


def _examples(rows: Sequence[int], around: Mapping[int, Scored]) -> tuple[int, ...]:
    """Different prompts, spread over the episode, so that they are typical and not the worst."""
    distinct = sorted({around[row].trace.prompt: row for row in rows}.values())
    step = max(len(distinct) // _EXAMPLES, 1)
    return tuple(distinct[::-step][:_EXAMPLES][::-1])


def _next_step(episode: Episode) -> str:
    if episode.kind == "reasoning_collapse" and "harm" not in episode.families:
        return EXPLAINED_STEP
    return symptom_of(episode.lead).next_step or next_step(episode.kind)


def locate_onset(values: Floats) -> int | None:
    """The index at which the level rises, or None if ADWIN sees no step.

    ADWIN finds the step to within a bucket, and a least-squares split places it there.

    >>> locate_onset(np.r_[np.zeros(200), np.ones(60)]), locate_onset(np.zeros(260))
    (200, None)
    """
    # Imported here because river takes a second to load, and most incidents do not need it.
    from river.drift import ADWIN

    if len(values) < _LEAST_VALUES or not np.ptp(values):
        return None
    detector = ADWIN(delta=0.05, clock=1)
    for seen, value in enumerate(((values - values.min()) / np.ptp(values)).tolist(), start=1):
        detector.update(value)
        if detector.drift_detected:
            return _best_split(values[: seen + int(detector.width)])
    return None


def _best_split(values: Floats) -> int:
    before = np.arange(1, len(values))
    shortfall = -np.cumsum(values - values.mean())[:-1]
    return int((shortfall / np.sqrt(before * (len(values) - before))).argmax()) + 1


def _blamed(
    signal: str, affected: Mapping[int, Trace], expected: float, before: Floats, observer: Observer
) -> dict[tuple[str, str], list[int]]:
    """What the signal's own measure names, such as a failing tool, with its rows. Commonest first.

    `expected` of these calls would show it in usual traffic, and `before` says which of the
    baseline's do. A tool that fails no more than it always has is not named.
    """
    named = partial(observer.baseline.measures.involved, signal.partition(".")[0])
    usual = [observer.traces[row] for row in np.flatnonzero(before == 1)[:_MOST_COMPARED]]
    always = Counter(pair for trace in usual for pair in named(trace))
    rows = defaultdict[tuple[str, str], list[int]](list)
    for row, trace in affected.items():
        for pair in sorted(named(trace)):
            rows[pair].append(row)
    ranked = sorted(rows, key=lambda pair: -len(rows[pair]))
    risen = [pair for pair in ranked if len(rows[pair]) * len(usual) >= 2 * expected * always[pair]]
    return {pair: rows[pair] for pair in risen or ranked}


def _by_field(blamed: Mapping[tuple[str, str], Sequence[int]], calls: int) -> dict[str, str]:
    lines = {}
    for field in dict.fromkeys(field for field, _ in blamed):
        values = [value for each, value in blamed if each == field]
        more = f" and {len(values) - _MOST} more" if len(values) > _MOST else ""
        shares = ", ".join(f"{len(blamed[field, value]) / calls:.0%}" for value in values[:_MOST])
        lines[field] = f"{', '.join(values[:_MOST])}{more}: {shares} of these calls"
    return lines


def suspects(
    affected: Sequence[Trace], others: Sequence[Trace], baseline: FittedBaseline
) -> dict[str, str]:
    """By field, the value whose share among the affected most exceeds that among the others."""
    inside, outside = (
        Counter(label for trace in traces for label in _labels(trace, baseline))
        for traces in (affected, others)
    )
    effects = _effects(inside.keys() | outside.keys())
    shares = {
        label: (count / len(affected), outside[label] / max(len(others), 1))
        for label, count in inside.items()
        if count >= _LEAST_CALLS and label[0] not in effects
    }
    found: dict[str, str] = {}
    for (field, value), (here, elsewhere) in sorted(
        shares.items(), key=lambda s: s[1][1] - s[1][0]
    ):
        if here - elsewhere >= _LEAST_EXCESS and len(found) < _MOST:
            found.setdefault(
                field, f"{value}: {here:.0%} of these calls, {elsewhere:.0%} of others"
            )
    return found


def _effects(labels: Iterable[tuple[str, str]]) -> set[str]:
    """The tags that measure a call, and so follow from a change without having caused it.

    >>> tags = [("tag.eur", f"0.{n}") for n in range(9)] + [("tag.build", "7"), ("tag.ok", "no")]
    >>> sorted(_effects([*tags, ("tag.usage.totalTokens", "9"), ("tag.max_tokens", "64")]))
    ['tag.eur', 'tag.ok', 'tag.usage.totalTokens']
    """
    tags = [(field, value) for field, value in labels if field.startswith(TAG)]
    numbers = Counter(field for field, value in tags if _NUMBER.fullmatch(value))
    named = {field for field, _ in tags if _OUTCOME.search(field) and not _SETTING.search(field)}
    return named | {field for field, count in numbers.items() if count > _MOST_SETTINGS}


def _labels(trace: Trace, baseline: FittedBaseline) -> list[tuple[str, str]]:
    parts = baseline.reader.parts(trace)
    labels = {
        "model": trace.model,
        "template": _name_of("".join(parts.template)) if has_text(trace) else None,
        "system": _name_of(parts.system or trace.system),
        "mode": trace.mode,
        "persona": trace.persona,
    } | {TAG + name: value for name, value in label_tags(trace).items()}
    return [(k, v) for k, v in labels.items() if v and max(len(k), len(v)) <= _LONGEST_VALUE]


def _name_of(text: str | None) -> str | None:
    """A short name that gives none of the text away."""
    return text and "#" + hashlib.blake2b(text.encode(errors="replace"), digest_size=3).hexdigest()
