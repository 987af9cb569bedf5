"""Opening a target, with its cache and its daily cap in the database."""

from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from math import ceil
from typing import Any

from pydantic import ValidationError

from oodguard._core.settings.probes import TargetSettings
from oodguard._core.storable import storable_text
from oodguard._core.workspace import Workspace
from oodguard._evals.targets.calls import Owner, TargetCall
from oodguard._evals.targets.chat import texts_of
from oodguard._evals.targets.function import FunctionTarget
from oodguard._evals.targets.http import AnthropicTarget, OpenAITarget, ResponsesTarget
from oodguard._evals.targets.runner import Reservation, Runner
from oodguard._evals.targets.store import replies, spending
from oodguard._evals.targets.store.spending import Spending
from oodguard._evals.targets.target import Target, shown
from oodguard._ingest.redaction import redact_reply
from oodguard._ingest.tombstones import erased_since, erasures_so_far
from oodguard._trace.errors import InputError
from oodguard._trace.payloads.draft import Reply

TARGETS: dict[str, Callable[[TargetSettings], Target]] = {
    "openai": OpenAITarget,
    "responses": ResponsesTarget,
    "anthropic": AnthropicTarget,
    "python": FunctionTarget,
}


@dataclass(frozen=True, slots=True)
class Share:
    """One use's equal part of a daily cap."""

    use: str
    among: int


@dataclass(frozen=True, slots=True)
class NamedTarget:
    name: str
    """As the user gave it. The daily cap is kept under this name."""
    settings: TargetSettings
    share: Share | None = None
    """None for a command, which may spend all that is left."""

    @property
    def limit(self) -> Spending:
        """The most that it may spend in a day."""
        cap, among = self.settings, self.share.among if self.share else 1
        return Spending(ceil(cap.daily_calls / among), ceil(cap.daily_tokens / among))

    @property
    def limits(self) -> dict[str | None, Spending]:
        """The whole cap, and under the use's name its share."""
        cap = Spending(self.settings.daily_calls, self.settings.daily_tokens)
        return {None: cap, self.share.use: self.limit} if self.share else {None: cap}

    @property
    def shown_url(self) -> str | None:
        return self.settings.url and shown(self.settings.url)

    @property
    def shown_name(self) -> str:
        return shown(self.name)


def find_target(workspace: Workspace, name: str, **flags: Any) -> NamedTarget:
    """One of the settings' targets, a URL, `openai:MODEL` and the like, or `module:function`.

    `flags` override its settings; None means not given. `lab` is the model that the lab trained.
    """
    configured = workspace.settings.targets
    kind, _, rest = name.partition(":")
    if name in configured:
        values = configured[name].model_dump()
    elif name == "lab":
        values = {"type": "python", "function": "oodguard._lab.target:answer"}
    elif kind in ("http", "https"):
        is_responses = name.partition("?")[0].rstrip("/").endswith(ResponsesTarget.path)
        values = {"url": name, "type": "responses" if is_responses else "openai"}
    elif kind in ("openai", "responses", "anthropic") and rest:
        values = {"type": kind, "model": rest}
    elif rest:
        values = {"type": "python", "function": name.removeprefix("python:")}
    else:
        raise InputError(
            f"No target is named {name!r}. Give a URL, openai:MODEL, responses:MODEL, "
            f"anthropic:MODEL, module:function, or one of [targets] in oodguard.toml "
            f"({', '.join(configured) or 'there are none'})."
        )
    try:
        given = {key: value for key, value in flags.items() if value is not None}
        return NamedTarget(name, TargetSettings.model_validate(values | given))
    except ValidationError as error:
        problems = (
            " ".join([*map(str, each["loc"]), each["msg"].removeprefix("Value error, ")])
            for each in error.errors()
        )
        raise InputError(f"The target cannot be used: {'; '.join(problems)}.") from None


@contextmanager
def open_runner(
    workspace: Workspace, target: NamedTarget, *, fresh: bool = False, scope: str = ""
) -> Iterator[Runner]:
    """With `fresh`, replies cached by earlier runs are ignored. Each `scope` has its own cache."""
    now = datetime.now(UTC)
    since = now if fresh else now - timedelta(hours=target.settings.cache_hours)
    expire_replies(workspace)
    with closing(TARGETS[target.settings.type](target.settings)) as opened:
        ledger = _StoredLedger(workspace, target, since)
        yield Runner(target.name, target.settings, opened, ledger, scope)


def expire_replies(workspace: Workspace) -> None:
    now = datetime.now(UTC)
    with workspace.database.read() as connection:
        due = replies.any_expired(connection, now)
    if due:
        with workspace.database.write() as connection:
            replies.delete_expired(connection, now)


def left_today(workspace: Workspace, target: NamedTarget) -> Spending:
    today = datetime.now(UTC).date()
    with workspace.database.read() as connection:
        accounts = [
            (limit, spending.on(connection, target.name, today, use))
            for use, limit in target.limits.items()
        ]
    return Spending(
        max(0, min(limit.calls - spent.calls for limit, spent in accounts)),
        max(0, min(limit.tokens - spent.tokens for limit, spent in accounts)),
    )


class _StoredLedger:
    """The runner's ledger in the database: the reply cache, and the day's spending."""

    def __init__(self, workspace: Workspace, target: NamedTarget, since: datetime) -> None:
        self._database, self._name, self._since = workspace.database, target.name, since
        self._workspace = workspace
        self._target = target
        may_keep = workspace.settings.privacy.keep_text
        self._life = timedelta(hours=target.settings.cache_hours if may_keep else 0)
        self._erasures = erasures_so_far(workspace)

    def cached(self, digests: Collection[str]) -> dict[str, Reply]:
        with self._database.read() as connection:
            return replies.find(connection, digests, self._since, datetime.now(UTC))

    def redacted(self, reply: Reply, call: TargetCall) -> Reply:
        return redact_reply(self._workspace, reply, *texts_of(call))

    def reserve(self, tokens: int) -> Reservation | None:
        today, more = datetime.now(UTC).date(), Spending(1, tokens)
        with self._database.write() as connection:
            for use, limit in self._target.limits.items():
                if not spending.add(connection, self._name, today, more, limit, use):
                    if use:  # The whole cap had room, and has been charged.
                        spending.add(connection, self._name, today, -more)
                    return None
        return Reservation(today, tokens)

    def cap_in_words(self) -> str:
        cap, share = self._target.settings, self._target.share
        part = f"its 1/{share.among} share of " if share and share.among > 1 else ""
        return (
            f"{part}today's cap "
            f"(daily_calls = {cap.daily_calls:,}, daily_tokens = {cap.daily_tokens:,})"
        )

    def settle(
        self,
        reservation: Reservation,
        calls: int,
        tokens: int,
        keep: tuple[str, Owner, Reply] | None = None,
    ) -> None:
        change = Spending(calls - 1, tokens - reservation.tokens)
        with self._database.write() as connection:
            # A run that began before a `forget` may be asking with text that has since gone.
            overtaken = erased_since(connection, self._erasures)
            for use in self._target.limits:
                spending.add(connection, self._name, reservation.day, change, use=use)
            if keep and self._life and not overtaken:
                digest, owner, reply = keep
                now = datetime.now(UTC)
                replies.keep(connection, digest, _storable(owner), reply, now, now + self._life)


def _storable(owner: Owner) -> Owner:
    names = (owner.trace_id, owner.session, owner.user)
    return Owner(owner.key, *(name and storable_text(name) for name in names))
