"""Counting each session once: in the error totals and in the queue, its lead stands for it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from sqlalchemy import Connection

from oodguard._core.scored import Scored
from oodguard._ingest.store import traces
from oodguard._review.rules.precedence import deciding
from oodguard._review.rules.sessions import Call, link_to, split
from oodguard._review.store import current_verdicts, error_totals, queue, sessions
from oodguard._review.store.error_totals import Contribution
from oodguard._review.store.sessions import Session
from oodguard._scoring.prior import forecast, stratum_of
from oodguard._trace.records import Trace


def count(connection: Connection, app: str, by_key: Mapping[int, Scored]) -> None:
    """Adds traces that have just been scored, each as a case, and joins those of a session."""
    known = current_verdicts.by_keys(connection, by_key)
    said = {key: (verdict.source, verdict.correct) for key, verdict in known.items()}
    entries = [
        Contribution(time, stratum_of(s.assessment), forecast(s.assessment), *said.get(key, ()))
        for key, s in by_key.items()
        if (time := s.trace.time)
    ]
    error_totals.change(connection, app, entries)
    by_name: defaultdict[bytes, dict[int, Trace]] = defaultdict(dict)
    for _, key, trace in sorted((s.trace.time, key, s.trace) for key, s in by_key.items()):
        if trace.session:
            by_name[sessions.name_of(app, trace.session)][key] = trace
    if by_name:
        _join(connection, app, by_name)


@contextmanager
def recounting(connection: Connection, app: str, keys: Collection[int]) -> Iterator[None]:
    """Wraps a change to these traces' assessments, verdicts or sessions. Hold the app's lock."""
    before = sessions.contributions(connection, keys)
    yield
    _sum_up(connection, sessions.of_calls(connection, keys))
    error_totals.change(connection, app, sessions.contributions(connection, keys), removed=before)


def _join(connection: Connection, app: str, by_name: Mapping[bytes, Mapping[int, Trace]]) -> None:
    newest = {each.name: each for each in sessions.named(connection, by_name)}
    members = sessions.members(connection, newest.values())
    places: dict[Call, int] = {}
    for name in by_name.keys() - newest.keys():
        # A session with no id of its own is found at its second call, when the first is a case.
        second, trace = min(by_name[name].items())
        goes_on = trace.history or trace.previous_response_id
        if goes_on and (key := sessions.lone_call(connection, app, str(trace.session), second)):
            newest[name], members[key] = Session(key, key, name, False), [Call(key, "starts_anew")]
            places[members[key][0]] = key
    last = traces.by_keys(connection, [calls[-1].key for calls in members.values()])
    last_calls = {stored.key: stored.trace for stored in last}
    rows: list[Session] = []
    for name, arrived in by_name.items():
        old = newest.get(name)
        calls = members[old.key] if old else []
        previous = last_calls.get(calls[-1].key) if calls else None
        for key, trace in arrived.items():
            calls.append(Call(key, link_to(previous, trace)))
            previous = trace
        parts, shared = split(calls, shared=bool(old and old.shared))
        for part in parts:
            same = old if part is parts[0] else None
            key, lead = (same.key, same.lead) if same else (part[0].key, part[0].key)
            rows.append(Session(key, lead, name if part is parts[-1] else None, shared))
            places |= {call: key for call in part if not same or call.key in arrived}
    changed = {call.key for call in places} | {each.key for each in rows}
    with recounting(connection, app, changed | {calls[0].key for calls in members.values()}):
        sessions.save(connection, rows, places)


def _sum_up(connection: Connection, changed: Collection[Session]) -> None:
    """Works out each one's lead and verdict again. Its item, if it has one, follows the lead."""
    leads = sessions.most_suspect(connection, changed)
    said = sessions.judged_calls(connection, changed)
    doubted = sessions.suspect_since_judged(connection, said)
    rows, unread = [], list[int]()
    for each in changed:
        verdict = own[deciding(own)] if (own := said.get(each.key, {})) else None
        # That one turn was right says nothing of a suspect after it, which must still be queued.
        if verdict and verdict.correct and not verdict.whole_session and each.key in doubted:
            verdict, own = None, {}
            unread += [leads[each.key]] if leads[each.key] != each.lead else []
        rows.append(
            {
                "session": each.key,
                "lead": leads[each.key],
                "source": verdict and verdict.source,
                "correct": verdict and verdict.correct,
                "volunteered": any(other.volunteered for other in own.values()),
            }
        )
    sessions.update(connection, rows)
    queue.move(connection, {s.lead: leads[s.key] for s in changed if s.lead != leads[s.key]})
    queue.update(connection, unread, reviewed_at=None)
