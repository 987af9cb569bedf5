"""Testing a file's traffic, or a stored period, against an app's active baseline.

`oodguard drift`, the report and the dashboard all test a period here, so they agree.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from sqlalchemy import Connection

from oodguard._core import periods
from oodguard._core.batches import Pool, as_many_as_fit, scattered
from oodguard._core.formatting import listed
from oodguard._core.scored import Scored
from oodguard._core.workspace import Workspace
from oodguard._drift.sampling import sample_window
from oodguard._drift.window.results import DriftResult
from oodguard._drift.window.verdict import check_level, compare_window, compares_by_session
from oodguard._ingest.redaction import require_text
from oodguard._ingest.store import pending, traces
from oodguard._scoring.baselines import StoredBaseline, active_baseline
from oodguard._scoring.conformal.archive import MEASUREMENT
from oodguard._scoring.conformal.topics import Topic
from oodguard._scoring.reassessing import as_scored_by
from oodguard._scoring.store import assessments
from oodguard._trace.errors import InputError, NoBaselineError, UnavailableError
from oodguard._trace.records import Advance, Period, Trace

_Row = TypeVar("_Row")

# With a screen, every tested prompt is embedded. This much takes a core under half a minute.
_EMBEDDED_CHARACTERS = 500_000
# The model reads 256 tokens of a prompt.
_READ_CHARACTERS = 1_000
_WITHOUT_MODEL = (
    "The baseline's embedding model is not at hand, so the test read only the scores that the "
    "baseline had stored. With a screen those are estimates, which show a small shift less often."
)


@dataclass(frozen=True, slots=True)
class Window:
    """The traces to test, and what they are tested against."""

    baseline: StoredBaseline
    sample: Sequence[Trace | Scored]
    """With its stored result, where a trace has one."""
    rows: int
    """How many there were before sampling."""
    source: str


@dataclass(frozen=True, slots=True)
class TopicShare:
    topic: Topic
    share: float
    """Of the sample's distinct prompts."""
    flagged: float | None


@dataclass(frozen=True, slots=True)
class Comparison:
    baseline: StoredBaseline
    scored: Sequence[Scored]
    """The sample, as that baseline scores it."""
    result: DriftResult

    @property
    def outcome(self) -> str:
        result, version = self.result, self.baseline.version
        if result.verdict == "insufficient_data":
            return "There are too few distinct prompts or sessions to test for drift."
        if result.verdict == "stable":
            return f"No drift from baseline {version} was found (p = {result.p_value:.2f})."
        parts = listed(result.drifted)
        verb = "differs" if parts in ("reasoning", "retrieval") else "differ"
        return f"The {parts} {verb} from baseline {version} (p ≤ {result.level:g})."

    def topic_shares(self) -> list[TopicShare]:
        distinct = {each.trace.prompt: each for each in self.scored}.values()
        seen = Counter(each.topic for each in distinct)
        flagged = Counter(each.topic for each in distinct if each.assessment.flagged)
        return [
            TopicShare(topic, count / len(distinct), flagged[topic.index] / count)
            if (count := seen[topic.index])
            else TopicShare(topic, 0, None)
            for topic in self.baseline.fitted.topics
        ]


def compare_period(workspace: Workspace, app: str, period: Period) -> Comparison | None:
    """None if the app has no baseline, or no text is stored of the period."""
    if not workspace.settings.privacy.keep_text:
        return None
    try:
        window = stored_window(workspace, app, period)
    except NoBaselineError:
        return None
    if not window.rows:
        return None
    try:
        return compare(workspace, window)
    except (InputError, UnavailableError):
        # A report matters most when scoring is stuck, so it makes do with what was scored.
        stored = (each for each in window.sample if isinstance(each, Scored))
        own = [each for each in stored if each.assessment.baseline == window.baseline.version]
        return _test(workspace, window, window.baseline, own, _WITHOUT_MODEL)


def stored_window(workspace: Workspace, app: str, period: Period) -> Window:
    """Without a start, the seven days up to the period's newest trace."""
    require_text(workspace, "Test a file instead, or see `oodguard incident list`.")
    baseline = _baseline(workspace, app)
    with workspace.database.read() as connection:
        period = traces.with_a_start(connection, app, period)
        keys, rows = _sample(pending.scorable(connection, app, period), baseline)
        # In a scattered order, so that the first are a fair sample if they cannot all be held.
        read = _read(connection, sorted(keys, key=scattered))
        found = dict(as_many_as_fit(read, _pooled))
    sample = [found[key] for key in keys if key in found]
    if baseline.fitted.screen:
        sample = _affordable(sample, baseline)
    return Window(baseline, sample, rows, f"traffic stored {periods.describe(period)}")


def _read(connection: Connection, keys: Sequence[int]) -> Iterator[tuple[int, Trace | Scored]]:
    for page in traces.pages_by_size(connection, keys):
        stored = assessments.by_keys(connection, page)
        # Another release's scores would differ from the baseline's, and read as drift.
        scored = {each.key: each.scored for each in stored if each.measurement == MEASUREMENT}
        others = traces.by_keys(connection, set(page) - set(scored))
        found = scored | {each.key: each.trace for each in others}
        yield from ((key, found[key]) for key in page if key in found)


def _pooled(pool: Pool, keyed: tuple[int, Trace | Scored]) -> tuple[int, Trace | Scored]:
    key, row = keyed
    return key, pool.add(row) if isinstance(row, Trace) else row.in_pool(pool)


def _affordable(sample: list[Trace | Scored], baseline: StoredBaseline) -> list[Trace | Scored]:
    """Their mean length sets the number, so that a long prompt is as likely as a short one."""
    prompts = ((each.trace if isinstance(each, Scored) else each).prompt for each in sample)
    total = sum(min(len(baseline.fitted.core(prompt)), _READ_CHARACTERS) for prompt in prompts)
    count = len(sample) * _EMBEDDED_CHARACTERS // max(total, 1)
    return [sample[at] for at in sorted(np.random.default_rng(0).permutation(len(sample))[:count])]


def file_window(
    workspace: Workspace, app: str, incoming: Iterable[Trace], source: str, period: Period
) -> Window:
    baseline = _baseline(workspace, app)
    if period != Period():
        incoming = (trace for trace in incoming if _within(trace, period, source))
        source = f"{source} {periods.describe(period)}"
    sample, rows = _sample(((trace, trace.session) for trace in incoming), baseline, Pool.add)
    return Window(baseline, sample, rows, source)


def _sample(
    rows: Iterable[tuple[_Row, str | None]],
    baseline: StoredBaseline,
    pooled: Callable[[Pool, _Row], _Row] = lambda pool, row: row,
) -> tuple[list[_Row], int]:
    """Where the test ignores sessions, one turn of each would leave it next to nothing."""
    by_session = compares_by_session(baseline.fitted.in_full)
    return sample_window(rows if by_session else ((row, None) for row, _ in rows), pooled=pooled)


def compare(workspace: Workspace, window: Window, advance: Advance | None = None) -> Comparison:
    # A screen's estimates show a small shift less often than true vectors do.
    baseline = replace(window.baseline, fitted=window.baseline.fitted.in_full)
    scored = as_scored_by(workspace, baseline, window.sample, advance)
    return _test(workspace, window, baseline, scored)


def _test(
    workspace: Workspace,
    window: Window,
    baseline: StoredBaseline,
    scored: Sequence[Scored],
    *notes: str,
) -> Comparison:
    level, rng = workspace.settings.drift.level, np.random.default_rng(0)
    result = compare_window(baseline.fitted, scored, level=level, rng=rng)
    notes = (*notes, *_notes(window), *result.notes)
    return Comparison(baseline, scored, replace(result, rows=window.rows, notes=notes))


def _notes(window: Window) -> Iterator[str]:
    if window.rows > (size := len(window.sample)):
        yield f"Tested a random {size:,} of {window.rows:,} rows."
    version = window.baseline.version
    stored = (each for each in window.sample if isinstance(each, Scored))
    if others := sum(each.assessment.baseline != version for each in stored):
        yield f"Another baseline scored {others:,} of the rows. The test uses baseline {version}."
    if window.baseline.provisional:
        yield "The baseline is provisional: it is the app's first traffic, unchecked."


def _baseline(workspace: Workspace, app: str) -> StoredBaseline:
    """Whatever can be refused is refused before a long read."""
    check_level(workspace.settings.drift.level)
    return active_baseline(workspace, app)


def _within(trace: Trace, period: Period, source: str) -> bool:
    if trace.time is None:
        raise InputError(
            f"{source} has rows without a time, so --since and --until cannot choose among them. "
            "Name the column with --map time=COLUMN, or test the whole file."
        )
    return trace.time in period
