"""What a candidate baseline would change, tried on recent traffic before it is activated."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from oodguard._core import periods
from oodguard._core.formatting import counted
from oodguard._core.scored import Scored
from oodguard._core.workspace import Workspace
from oodguard._drift.window.observations import excerpt
from oodguard._incidents.incident import covers
from oodguard._incidents.store import incidents
from oodguard._ingest.redaction import require_text
from oodguard._ingest.store import traces
from oodguard._scoring.baselines import (
    StoredBaseline,
    active_baseline,
    list_baselines,
    load_baseline,
)
from oodguard._scoring.conformal.baseline import as_if_new
from oodguard._scoring.reassessing import as_scored_by
from oodguard._scoring.sampling import Sample, sample
from oodguard._scoring.store import assessments, history
from oodguard._scoring.store.assessments import StoredScored
from oodguard._scoring.text.keywords import keywords
from oodguard._trace.errors import InputError
from oodguard._trace.records import Advance, Period, Trace
from oodguard._trace.textless import has_text

# Each may be embedded again while someone waits. It tells a flag rate to about half a point.
_MOST_TRACES = 2_000
_MOST_TOPICS = 6
_EXAMPLES = 2
_BACKGROUND = 500


@dataclass(frozen=True, slots=True)
class FlaggedPrompt:
    id: str | None
    prompt: str
    reason: str
    """Why the baseline that flags it does so."""


@dataclass(frozen=True, slots=True)
class ChangedTopic:
    count: int
    keywords: tuple[str, ...]
    examples: tuple[FlaggedPrompt, ...]


@dataclass(frozen=True, slots=True)
class Change:
    count: int
    topics: tuple[ChangedTopic, ...]
    """The largest few."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Preview:
    app: str
    active: int
    candidate: int
    traces: int
    """How many were tried. Every other count is among these."""
    flagged: int
    would_flag: int
    stops: Change
    starts: Change
    notes: tuple[str, ...]


def preview(
    workspace: Workspace,
    app: str,
    version: int | None = None,
    period: Period | None = None,
    advance: Advance | None = None,
) -> Preview:
    """By default, of the newest version on the seven days up to the newest trace."""
    active = active_baseline(workspace, app)
    versions = list_baselines(workspace, app)[0]
    # A provisional baseline may have grown past the candidate.
    newest = ([each for each in versions if not each.provisional] or versions)[-1].version
    candidate = load_baseline(workspace, app, newest if version is None else version)
    if candidate.version == active.version:
        raise InputError(
            f"Baseline {active.version} is already active. Name another version, or make a "
            "candidate with `oodguard baseline fit --candidate --since 7d`."
        )
    period, stored = _recent(workspace, app, period or Period())
    now, then = (_judged(workspace, each, stored, advance) for each in (active, candidate))
    stops = [n for n, row in enumerate(now) if row.assessment.flagged > then[n].assessment.flagged]
    starts = [n for n, row in enumerate(now) if row.assessment.flagged < then[n].assessment.flagged]
    sampled = f"a random {_MOST_TRACES:,} of " if len(stored) == _MOST_TRACES else ""
    return Preview(
        app=app,
        active=active.version,
        candidate=candidate.version,
        traces=len(stored),
        flagged=sum(row.assessment.flagged for row in now),
        would_flag=sum(row.assessment.flagged for row in then),
        stops=_change(stops, flagging=now, accepting=then, baseline=candidate),
        starts=_change(starts, flagging=then, accepting=now, baseline=active),
        notes=(
            f"Tried on {sampled}the traces scored {periods.describe(period)}.",
            *_incidents_accepted(workspace, app, period, [stored[n] for n in stops]),
        ),
    )


def _recent(workspace: Workspace, app: str, period: Period) -> tuple[Period, list[StoredScored]]:
    require_text(workspace, "Try the candidate on a file with `oodguard score`.")
    with workspace.database.read() as connection:
        period = traces.with_a_start(connection, app, period)
        drawn = assessments.scored(connection, app, period, _MOST_TRACES)
    stored = [each for each in drawn if has_text(each.scored.trace)]
    if not stored:
        raise InputError(
            f"App '{app}' has no scored traffic {periods.describe(period)} to try it on. Store "
            "some with `oodguard ingest FILE`, and score it with `oodguard worker --once`."
        )
    return period, stored


def _judged(
    workspace: Workspace,
    baseline: StoredBaseline,
    stored: Sequence[StoredScored],
    advance: Advance | None,
) -> list[Scored]:
    """As the baseline would see them as new traffic. Its own stored scores are used again."""
    own = as_if_new(baseline.fitted, [each.scored.trace for each in stored])
    others = [each.scored for n, each in enumerate(stored) if n not in own]
    scored = iter(as_scored_by(workspace, baseline, others, advance))
    return [own.get(n) or next(scored) for n in range(len(stored))]


def _change(
    changed: Sequence[int],
    *,
    flagging: Sequence[Scored],
    accepting: Sequence[Scored],
    baseline: StoredBaseline,
) -> Change:
    """Grouped by the topics of `baseline`, which accepts these rows and so knows their kind."""
    if not changed:
        return Change(0, ())

    def core(row: Scored) -> str:
        return baseline.fitted.core(row.trace.prompt)

    def examples(rows: Sequence[Scored]) -> tuple[FlaggedPrompt, ...]:
        distinct = list({core(row): row for row in rows}.items())[:_EXAMPLES]
        return tuple(
            FlaggedPrompt(row.trace.id, excerpt(text), _reason(row)) for text, row in distinct
        )

    by_topic = defaultdict(list)
    for n in changed:
        by_topic[accepting[n].topic].append(flagging[n])
    groups = sorted(by_topic.values(), key=len, reverse=True)[:_MOST_TOPICS]
    background = [core(row) for row in flagging if not row.assessment.flagged][:_BACKGROUND]
    words = keywords([[*map(core, rows)] for rows in groups], background)
    topics = map(ChangedTopic, map(len, groups), words, map(examples, groups))
    return Change(len(changed), tuple(topics))


def _reason(row: Scored) -> str:
    reasons = (reason for reason in row.assessment.reasons if reason.axis != "check")
    return next((f"{reason.axis}: {reason.message}" for reason in reasons), "")


def _incidents_accepted(
    workspace: Workspace, app: str, period: Period, unflagged: Sequence[StoredScored]
) -> Iterator[str]:
    with workspace.database.read() as connection:
        known = incidents.during(connection, app, period)
    for incident in known:
        if count := sum(
            covers(incident, each.scored.trace.time, each.position) for each in unflagged
        ):
            yield (
                f"It would stop flagging {counted(count, 'trace')} from the time of incident "
                f"{incident.id} ({incident.title.lower()})."
            )


_FIT_A_FILE = "Fit a baseline from a file: `oodguard baseline fit FILE`."


def sample_period(
    workspace: Workspace, app: str, period: Period, *, with_incidents: bool = False
) -> Sample:
    """The period's traffic, without that of its incidents unless their change is to be accepted."""
    require_text(workspace, _FIT_A_FILE)
    source = f"traffic stored {periods.describe(period)}"
    counts: Counter[int] = Counter()
    with workspace.database.read() as connection:
        known = {each.id: each for each in incidents.during(connection, app, period)}

        def wanted() -> Iterator[Trace]:
            for trace, position in history.stream(connection, app, period):
                within = [each.id for each in known.values() if covers(each, trace.time, position)]
                counts.update(within)
                if with_incidents or not within:
                    yield trace

        taken = sample(workspace, wanted(), source)
    verb = "Took in" if with_incidents else "Left out"
    notes = [
        f"{verb} {counted(count, 'trace')} of incident {key} ({known[key].title.lower()}), "
        f"{periods.describe(known[key].period)}."
        for key, count in counts.items()
    ]
    if counts and not with_incidents:
        notes.append("To accept such a change as usual, fit with --include-incidents.")
    notes += taken.notes
    if not taken.traces and notes:
        raise InputError(" ".join([f"Nothing is left of the {source}.", *notes]))
    if not taken.traces:
        raise InputError(
            f"App '{app}' has no {source}. Name a file to fit from, or store some traffic "
            "first with `oodguard ingest FILE`."
        )
    if counts:
        source += f", {'with' if with_incidents else 'less'} {counted(len(counts), 'incident')}"
    return Sample(taken.traces, source, tuple(notes))
