"""Finding the words of forgotten calls in the histories of the calls that stay."""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from itertools import compress, count

from oodguard._ingest.privacy.exchanges import FORGOTTEN, blanked, exchange_at
from oodguard._ingest.privacy.redaction import may_stand_for
from oodguard._ingest.sessions.endings import answered_by, reply_in, reply_of
from oodguard._trace.history import Message, as_sent, is_new_prompt
from oodguard._trace.memo import Memo
from oodguard._trace.records import Trace
from oodguard._trace.textless import NOT_KEPT

_NO_WORDS = (None, "", "{}", NOT_KEPT, FORGOTTEN)


class OwnWords:
    """What some calls of a session were the first to hold: their questions and their replies."""

    def __init__(self) -> None:
        self.since: datetime | None = None
        self._users: set[str] = set()
        self._said = defaultdict[str, set[str]](set)
        self._each_is_own = Memo(self._is_own)

    def add(self, call: Trace) -> None:
        """Add all of them first, oldest first."""
        self.since = self.since or call.time
        self._users.update(filter(None, [call.user]))
        for message in reversed(as_sent(call.history, call.prompt)):
            if message["role"] == "assistant":
                break
            self._said[message["role"]].add(message["content"])
        arguments = (each.get("arguments") for each in call.tool_calls)
        replied = call.answer, call.reasoning, reply_of(call), *arguments
        self._said["assistant"].update(filter(None, replied))

    def taken_from(self, later: Trace) -> Trace:
        """The very same trace if it holds none of them."""
        history, prompt = later.history, later.prompt
        own = {*compress(count(), self._each_is_own(history))}
        replies = (at for at in own if history[at]["role"] == "assistant")
        answers = [at for at in replies if self._was_asked(history[answered_by(history, at)])]
        places = set[int]().union(*(exchange_at(history, at) for at in answers))
        # Strangers may share a session's name, and a "Yes": only a whole exchange goes from theirs.
        if later.user and self._users and later.user not in self._users:
            return blanked(later, places)
        scrubbed = blanked(later, places | own)
        # A step repeats its user's last words, even once its history has dropped them.
        if not is_new_prompt(history, prompt) and self._is_own({"role": "user", "content": prompt}):
            return replace(scrubbed, prompt=FORGOTTEN)
        return scrubbed

    def _is_own(self, message: Message) -> bool:
        said, texts = self._said[message["role"]], [message["content"]]
        if message["role"] == "assistant":
            texts += [reply_in(message), *(c["arguments"] for c in message.get("tool_calls", ()))]
        return any(_is_among(text, said) for text in texts if text not in _NO_WORDS)

    def _was_asked(self, message: Message) -> bool:
        """A history may have a question without the passages that were pasted around it."""
        text = message["content"].strip()
        if text in _NO_WORDS:
            return False
        return any(text in x or may_stand_for(text, x) for x in self._said[message["role"]])


def _is_among(text: str, said: set[str]) -> bool:
    """A later call may have learned of a secret, and be redacted further."""
    return text in said or ("[redacted:" in text and any(may_stand_for(text, x) for x in said))
