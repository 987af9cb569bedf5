"""Fitting, choosing and loading an app's baselines."""

import os
import threading
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from sqlalchemy import Connection

from oodguard._embedding.base import Embedder
from oodguard._embedding.vocabulary import vocabulary_of
from oodguard._errors import (
    ConflictError,
    InputError,
    NoBaselineError,
    NotFoundError,
)
from oodguard._monitors.incident import Incident
from oodguard._records import Advance, Period, Trace, answered_by_fallback
from oodguard._reports.wording import counted
from oodguard._scoring import archive
from oodguard._scoring.baseline import FittedBaseline
from oodguard._scoring.fitting import fit_baseline
from oodguard._scoring.refitting import Recipe
from oodguard._scoring.screening import with_screen
from oodguard._store import apps, baselines, history, incidents
from oodguard._store.baselines import BaselineInfo
from oodguard._usecases import periods
from oodguard._usecases.apps import app_flag
from oodguard._usecases.intake import prepare
from oodguard._usecases.redaction import require_text
from oodguard._usecases.sampling import uniform
from oodguard._usecases.tombstones import living_members
from oodguard._usecases.upgrading import upgrade
from oodguard._usecases.workspace import Workspace

_FIT_A_FILE = "Fit a baseline from a file: `oodguard baseline fit FILE`."
_MOST_LOADED = 16
_loaded: "OrderedDict[tuple[str, int], StoredBaseline]" = OrderedDict()
_loading = threading.Lock()
# By process too: a lock that was held at a fork would stay held in the child.
_reading: defaultdict[tuple[int, str], threading.Lock] = defaultdict(threading.Lock)


@dataclass(frozen=True, slots=True)
class StoredBaseline:
    info: BaselineInfo
    fitted: FittedBaseline

    @property
    def version(self) -> int:
        return self.info.version

    @property
    def provisional(self) -> bool:
        return self.info.provisional


@dataclass(frozen=True, slots=True)
class Sample:
    """The traces to fit a baseline to, and where they came from."""

    traces: Sequence[Trace]
    source: str
    notes: tuple[str, ...] = ()
    """For the user: what was left out."""
    failure_rate: float | None = None
    """Where the failed calls are not among the traces any more."""


def sample(workspace: Workspace, incoming: Iterable[Trace], source: str) -> Sample:
    """All the traces, or a repeatable uniform sample if there are over `baseline.max_size`."""
    fallbacks = 0

    def answered() -> Iterator[Trace]:
        nonlocal fallbacks
        for trace in incoming:
            if answered_by_fallback(trace):
                fallbacks += 1
            else:
                yield trace

    kept = uniform(answered(), workspace.settings.baseline.max_size)
    with workspace.database.read() as connection:
        living = living_members(connection, [prepare(workspace, trace) for trace in kept])
    left_out = {
        "a guard's fallback answered": fallbacks,
        "`forget` erased": len(kept) - len(living),
    }
    notes = (f"Left out {counted(n, 'call')} that {why}." for why, n in left_out.items() if n)
    return Sample(living, source, tuple(notes))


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


def covers(incident: Incident, time: datetime | None, position: int | None) -> bool:
    """Whether a trace is of the incident's traffic. `no_data` and `backlog` have none."""
    if incident.onset_row is None or time is None:
        return False
    # A log without times has one time for a whole batch, and only the position tells rows apart.
    if position is not None and time in (incident.onset, incident.resolved_at):
        return incident.onset_row <= position <= (incident.resolved_row or position)
    return time in incident.period


def sample_members(workspace: Workspace, app: str) -> Sample:
    """The active baseline's own traces, to fit again."""
    with workspace.database.read() as connection:
        version = _find(connection, app, None).version
    recipe = recipe_of(workspace, app, version)
    return Sample(recipe.members, f"baseline {version}", failure_rate=recipe.failure_rate)


def without(taken: Sample, ids: Collection[str]) -> Sample:
    if not ids:
        return taken
    if unknown := set(ids) - {trace.id for trace in taken.traces}:
        raise NotFoundError(
            f"No trace in {taken.source} has the id {', '.join(sorted(unknown))}. "
            "`oodguard baseline show` lists the ids of the oddest members."
        )
    kept = [trace for trace in taken.traces if trace.id not in ids]
    source = f"{taken.source}, less {len(taken.traces) - len(kept)} excluded"
    return replace(taken, traces=kept, source=source)


def fit(
    workspace: Workspace,
    app: str,
    taken: Sample,
    *,
    candidate: bool = False,
    embedder: Embedder | None = None,
    advance: Advance | None = None,
) -> StoredBaseline:
    """`embedder` is an engine's, to run the configured model there."""
    fitted = fit_sample(workspace, taken, embedder, advance)
    return save(workspace, app, fitted, taken.source, candidate=candidate)


def fit_sample(
    workspace: Workspace,
    taken: Sample,
    embedder: Embedder | None = None,
    advance: Advance | None = None,
) -> FittedBaseline:
    """With today's settings. Stores nothing."""
    chosen = workspace.settings.baseline
    vocabulary = vocabulary_of(workspace.embedder) if chosen.screen else None
    fitted = fit_baseline(
        taken.traces,
        embedder or workspace.embedder,
        flag_rate=chosen.flag_rate,
        max_size=chosen.max_size,
        advance=advance,
    )
    if vocabulary:
        fitted = with_screen(fitted, vocabulary)
    if taken.failure_rate is not None:
        fitted = replace(fitted, failure_rate=taken.failure_rate)
    return replace(fitted, notes=(*taken.notes, *_missing_reasoning(fitted), *fitted.notes))


def _missing_reasoning(fitted: FittedBaseline) -> list[str]:
    if any(each.reasoning or each.reasoning_tokens for each in fitted.members):
        return []
    return [
        "No trace has reasoning, so a collapse or another change in it cannot be seen against "
        "this baseline. If your log has it, name its column with --map reasoning=COLUMN."
    ]


def save(
    workspace: Workspace,
    app: str,
    fitted: FittedBaseline,
    source: str,
    *,
    candidate: bool = False,
    provisional: bool = False,
    only_if: Callable[[Connection], bool] | None = None,
) -> StoredBaseline:
    """Stores a new version, which becomes active unless it is a candidate.

    `only_if` is asked while the app is held, so that the worker overrides nobody's choice.
    """
    data, now = archive.to_bytes(fitted), datetime.now(UTC)
    with workspace.database.write() as connection:
        if len(living_members(connection, fitted.members)) < len(fitted.members):
            raise ConflictError("Some of these traces have just been forgotten. Fit again.")
        apps.ensure(connection, app, now)
        apps.lock(connection, app)
        version = baselines.latest_version(connection, app) + 1
        if only_if and not only_if(connection):
            raise ConflictError(f"App '{app}' changed while this baseline was being fitted.")
        info = BaselineInfo(
            app=app,
            version=version,
            created_at=now,
            provisional=provisional,
            source=source,
            size=len(fitted.members),
            flag_rate=fitted.flag_rate,
            embedder=fitted.embedder_name,
            digest=baselines.digest_of(data),
        )
        baselines.add(connection, info, data)
        if not candidate:
            apps.activate(connection, app, version)
    return StoredBaseline(info, fitted)


def use(workspace: Workspace, app: str, version: int) -> BaselineInfo:
    """Makes a version active. Traces already scored keep the baseline that scored them."""
    with workspace.database.write() as connection:
        return _choose(connection, _find(connection, app, version))


def rollback(workspace: Workspace, app: str) -> BaselineInfo:
    """Goes back to the version that was active before. A second rollback undoes the first."""
    with workspace.database.write() as connection:
        active = _find(connection, app, None)
        previous = apps.lock(connection, app).previous_baseline
        if previous is None:
            raise NotFoundError(
                f"Baseline {active.version} is the only one that app '{app}' has used, so there "
                "is none to go back to. `oodguard baseline list` shows any candidates."
            )
        return _choose(connection, _find(connection, app, previous))


def _choose(connection: Connection, info: BaselineInfo) -> BaselineInfo:
    """A version that somebody has chosen is not provisional, so nothing replaces it by itself."""
    apps.lock(connection, info.app)
    apps.activate(connection, info.app, info.version)
    baselines.settle(connection, info.app, info.version)
    return replace(info, provisional=False)


def list_baselines(workspace: Workspace, app: str) -> tuple[list[BaselineInfo], int | None]:
    """Every version, and which is active."""
    with workspace.database.read() as connection:
        stored = apps.find(connection, app)
        return baselines.every(connection, app), stored.baseline if stored else None


def active_baseline(workspace: Workspace, app: str) -> StoredBaseline:
    return load_baseline(workspace, app, None)


def load_baseline(workspace: Workspace, app: str, version: int | None) -> StoredBaseline:
    """That version, or the active one. The most recently used stay in memory."""
    with workspace.database.read() as connection:
        info = _find(connection, app, version)
    if loaded := _recall(info):
        return loaded
    # Another app's calls do not wait for this one's upgrade.
    with _reading[os.getpid(), app]:
        return _recall(info) or _read(workspace, app, info.version)


def upgrade_all(workspace: Workspace) -> None:
    """Fits each active baseline of another release again now, so that no caller waits for it."""
    with workspace.database.read() as connection:
        active = [app.name for app in apps.every(connection) if app.baseline]
    for app in active:
        active_baseline(workspace, app)


def recipe_of(workspace: Workspace, app: str, version: int) -> Recipe:
    """It can be read whatever release and whatever model the baseline was fitted with."""
    with workspace.database.read() as connection:
        return archive.Archive(baselines.archive(connection, app, version)).recipe()


def _recall(info: BaselineInfo) -> StoredBaseline | None:
    key = (info.app, info.version)
    with _loading:
        # `forget` and an upgrade change a baseline in place, perhaps from another process.
        if key not in _loaded or _loaded[key].info.digest != info.digest:
            return None
        _loaded.move_to_end(key)
        return StoredBaseline(info, _loaded[key].fitted)


def _read(workspace: Workspace, app: str, version: int) -> StoredBaseline:
    current = None
    while not current:
        with workspace.database.read() as connection:
            info = _find(connection, app, version)
            data = baselines.archive(connection, app, version)
        if recalled := _recall(info):
            return recalled
        saved = archive.Archive(data)
        fitted = saved.fitted()
        current = (info, fitted) if fitted else upgrade(workspace, info, saved)
    loaded = StoredBaseline(*current)
    with _loading:
        _loaded[app, version] = loaded
        _loaded.move_to_end((app, version))
        if len(_loaded) > _MOST_LOADED:
            _loaded.popitem(last=False)
    return loaded


def unload(info: BaselineInfo) -> None:
    with _loading:
        _loaded.pop((info.app, info.version), None)


def embedder_for(workspace: Workspace, baseline: StoredBaseline) -> Embedder:
    """The configured embedder, provided that its vectors are comparable with the baseline's."""
    if workspace.embedder.fingerprint != baseline.fitted.fingerprint:
        raise InputError(
            f"Baseline {baseline.version} of app '{baseline.info.app}' was fitted with "
            f"{baseline.info.embedder}, whose vectors differ from those of the configured "
            f"{workspace.embedder.name}. Set embedding.model back, or fit a new baseline: "
            "`oodguard baseline fit --refit` uses the same traces."
        )
    if baseline.fitted.screen:
        vocabulary_of(workspace.embedder)  # Refuses a runtime that has none.
    return workspace.embedder


def _find(connection: Connection, app: str, version: int | None) -> BaselineInfo:
    if info := baselines.find(connection, app, version):
        if not info.size:
            raise NoBaselineError(
                f"Baseline {info.version} of app '{app}' was erased by `forget`. Use another, or "
                "fit a new one with `oodguard baseline fit`."
            )
        return info
    flag = app_flag(app)
    if latest := baselines.latest_version(connection, app):
        if version is not None:
            raise NotFoundError(f"App '{app}' has baselines 1 to {latest}, but no {version}.")
        usable = [each.version for each in baselines.every(connection, app) if each.size]
        mend = f"use {usable[-1]}" if usable else "fit FILE"
        raise NoBaselineError(
            f"App '{app}' has no active baseline. Run `oodguard baseline {mend}{flag}`."
        )
    others = ", ".join(each.name for each in apps.every(connection) if each.baseline)
    raise NoBaselineError(
        f"App '{app}' has no baseline yet. Fit one to usual traffic with "
        f"`oodguard baseline fit FILE{flag}`."
        + (f" Or choose with --app among: {others}." if others else "")
    )
