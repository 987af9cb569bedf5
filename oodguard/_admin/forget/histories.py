"""Taking one call's words out of the later calls of its session, which sent them again."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from oodguard._admin.forget.footprint import Footprint
from oodguard._admin.store import erasure, expiry
from oodguard._core.store.schema import pages
from oodguard._core.workspace import Workspace
from oodguard._ingest.privacy.redaction import may_stand_for
from oodguard._ingest.privacy.subject import Mark, owner_marks, text_mark
from oodguard._ingest.sessions.endings import same_reply
from oodguard._ingest.store import traces
from oodguard._scoring.store import assessments
from oodguard._trace.declaration import rewritten
from oodguard._trace.history import NAMES, Message, as_sent, is_new_prompt
from oodguard._trace.memo import Memo
from oodguard._trace.records import Trace
from oodguard._trace.textless import NOT_KEPT

FORGOTTEN = "[forgotten]"
_NO_WORDS = ("", "{}", NOT_KEPT, FORGOTTEN)


class OwnWords:
    """What a call was the first to hold: the messages since the last reply, and its own reply."""

    def __init__(self, call: Trace) -> None:
        sent = as_sent(call.history, call.prompt)
        start = max(
            (n + 1 for n, each in enumerate(sent) if each["role"] == "assistant"), default=0
        )
        self._call, self._asked = call, sent[start:]
        self._replied = [
            call.answer,
            call.reasoning,
            *(c.get("arguments") for c in call.tool_calls),
        ]
        self._blanked = Memo(self._blank)

    def taken_from(self, later: Trace) -> Trace:
        """The very same trace if it holds none of them."""
        if later.user and self._call.user and later.user != self._call.user:
            return later
        history, prompt = self._blanked(later.history), later.prompt
        if not is_new_prompt(later.history, prompt):  # A step repeats its user's last words.
            prompt = self._blank({"role": "user", "content": prompt})["content"]
        same = (history, prompt) == (later.history, later.prompt)
        return later if same else replace(later, history=history, prompt=prompt)

    def _blank(self, message: Message) -> Message:
        role, texts = message["role"], [message["content"]]
        own: list[str | None] = [each["content"] for each in self._asked if each["role"] == role]
        if role == "assistant":
            texts += [call["arguments"] for call in message.get("tool_calls", ())]
            own = self._replied
        # A later call may have learned of a secret, and be redacted further.
        held = any(may_stand_for(a, b) for a in texts if a not in _NO_WORDS for b in own if b)
        if held or (role == "assistant" and same_reply(message, self._call)):
            return cast("Message", rewritten(message, lambda text: text and FORGOTTEN, NAMES))
        return message


def scrub_histories(workspace: Workspace, found: Footprint, *, dry: bool) -> int:
    """Returns how many calls changed. A user's or a session's later calls go whole instead."""
    count, database = 0, workspace.database
    for stored in found.single_calls:
        words = OwnWords(stored.trace)
        with database.read() as connection:
            later = set(erasure.later_in_session(connection, stored)) - found.keys
        for keys in pages(later):
            with database.read() if dry else database.write() as connection:
                if not dry:
                    erasure.lock(connection, stored.app)
                old = {each.key: each.trace for each in traces.by_keys(connection, keys)}
                new = {k: t for k in old if (t := words.taken_from(old[k])) is not old[k]}
                count += len(new)
                if dry:
                    continue
                changes = {k: {"history": t.history, "prompt": t.prompt} for k, t in new.items()}
                traces.rewrite(connection, stored.app, changes)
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
    by_session: dict[str | None, list[OwnWords]] = defaultdict(list)
    for call in [*known, *(each.trace for each in found.single_calls)]:
        if call.session:
            by_session[call.session].append(OwnWords(call))
    return [
        is_theirs or any(w.taken_from(member) is not member for w in by_session[member.session])
        for member, is_theirs in zip(members, theirs, strict=True)
    ]
