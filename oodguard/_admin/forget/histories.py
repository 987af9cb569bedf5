"""Taking forgotten calls' words out of the later calls of their session, which sent them again."""

from collections import defaultdict
from collections.abc import Sequence

from oodguard._admin.forget.footprint import Footprint
from oodguard._admin.forget.words import OwnWords
from oodguard._admin.store import erasure, expiry
from oodguard._core.workspace import Workspace
from oodguard._ingest.privacy.subject import Mark, owner_marks, text_mark
from oodguard._ingest.store import traces
from oodguard._scoring.store import assessments
from oodguard._trace.records import Trace


def scrub_histories(workspace: Workspace, found: Footprint, *, dry: bool) -> int:
    """Returns how many calls changed. The subject's own go whole instead."""
    count, database = 0, workspace.database
    for (app, session), words in found.spoken.items():
        with database.read() as connection:
            later = {*erasure.histories_in_session(connection, app, session, words.since)}
            in_pages = [*traces.pages_by_size(connection, sorted(later - found.keys))]
        for keys in in_pages:
            with database.read() if dry else database.write() as connection:
                if not dry:
                    erasure.lock(connection, app)
                old = {each.key: each.trace for each in traces.by_keys(connection, keys)}
                new = {k: t for k in old if (t := words.taken_from(old[k])) is not old[k]}
                count += len(new)
                if dry:
                    continue
                changes = {k: {"history": t.history, "prompt": t.prompt} for k, t in new.items()}
                traces.rewrite(connection, app, changes)
                expiry.drop_quotes(connection, assessments.by_keys(connection, new, whole=False))
                erasure.zero_vectors(connection, [k for k in new if new[k].prompt != old[k].prompt])
    return count


def holding_their_words(found: Footprint, members: Sequence[Trace]) -> list[bool]:
    """For each member of a baseline, whether it is the subject's or has them in its history."""
    theirs = [*map(found.covers, members)]
    covered = [member for member, is_theirs in zip(members, theirs, strict=True) if is_theirs]
    said_in: dict[Mark, set[str | None]] = defaultdict(set)
    for member in covered:
        said_in[text_mark(member)].add(member.session)
    # An opener that many sessions share, such as "Hi", does not make them the subject's.
    known = [
        member
        for member in covered
        if found.subject.mark in owner_marks(member) or len(said_in[text_mark(member)]) == 1
    ]
    own_words = defaultdict[str, OwnWords](OwnWords)
    for member in known:
        if member.session:
            own_words[member.session].add(member)
    by_session = defaultdict[str | None, list[OwnWords]](list)
    for session, words in [*own_words.items(), *((s, w) for (_, s), w in found.spoken.items())]:
        by_session[session].append(words)
    return [
        is_theirs or any(w.taken_from(member) is not member for w in by_session[member.session])
        for member, is_theirs in zip(members, theirs, strict=True)
    ]
