"""Which settings a running process should have, as `oodguard.toml` changes under it."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeVar

from oodguard._core.settings.section import SettingsTable, needs_restart
from oodguard._core.settings.settings import FILE_NAME, Settings, parse, read_file, settings_from
from oodguard._sdk.environment import default_home
from oodguard._trace.errors import InputError

_Table = TypeVar("_Table", bound=SettingsTable)

Check = Callable[[Settings], None]
"""Raises `InputError` for valid settings that the process could not run on."""

# Their defaults ask for no login, redact less and tell nobody.
_PROTECTIONS = ("public_url", "dashboard.oidc.issuer", "privacy", "alerts")
# Without these a channel is sent less of the users' text, which must not wait.
_DISCLOSURES = ("include_text", "include_tags")


@dataclass(frozen=True, slots=True)
class Sight:
    """What one look at the file found."""

    content: bytes | None = field(repr=False)
    real_path: str
    error: str | None = None

    @classmethod
    def of(cls, path: Path) -> Self:
        real_path = os.path.realpath(path)
        try:
            return cls(read_file(path), real_path)
        except InputError as error:
            return cls(None, real_path, str(error))


@dataclass(frozen=True, slots=True)
class InForce:
    """The settings that a process runs on, and what they were made from."""

    settings: Settings
    flags: Mapping[str, Any]
    source: Sight
    problem: str | None = None
    """Why they are not what the file says now. It quotes no value."""

    @classmethod
    def at_start(cls, **flags: Any) -> Self:
        path = default_home().absolute() / FILE_NAME
        sight = Sight(read_file(path), os.path.realpath(path))
        return cls(settings_from(parse(sight.content, path), path.parent, flags), flags, sight)

    @property
    def path(self) -> Path:
        return self.settings.home / FILE_NAME

    def after(self, sight: Sight, *, confirmed: bool = False, check: Check | None = None) -> Self:
        """Takes all of the file or none of it, but for the keys that need a restart.

        With `confirmed`, someone has said that the file is whole.
        """
        try:
            written = settings_from(self._whole(sight, confirmed), self.settings.home, self.flags)
            if check and sight != self.source:
                check(written)
        except InputError as error:
            return replace(self, problem=f"The old settings stay in force. {error}")
        settings, kept = _keeping_restart_keys(self.settings, written)
        problem = f"Restart oodguard for the change of {', '.join(kept)}. All else is in force."
        return replace(self, settings=settings, source=sight, problem=problem if kept else None)

    def _whole(self, sight: Sight, confirmed: bool) -> dict[str, Any]:
        """A file that ends early is often valid TOML, and would bring back defaults."""
        if sight.error:
            raise InputError(sight.error)
        old, new = parse(self.source.content, self.path), parse(sight.content, self.path)
        if old and not (sight.content or b"").strip():
            state = "gone" if sight.content is None else "empty"
            raise InputError(f"{self.path} is {state}. Put it back, or restart for the defaults.")
        # A link is moved only to a file that is whole, which is how Kubernetes updates one.
        if confirmed or sight.real_path != self.source.real_path:
            return new
        if lost := _lost_protections(old, new):
            raise InputError(
                f"{self.path} may be half saved: it has lost {', '.join(lost)}. If that is meant, "
                "send oodguard SIGHUP. Until then no change in the file is taken."
            )
        last_line = (sight.content or b"").rpartition(b"\n")[2]
        if b"retention_days" in last_line and _retention(new) != _retention(old):
            raise InputError(
                f"{self.path} may be half saved: it ends within privacy.retention_days. "
                "End that line, or send oodguard SIGHUP."
            )
        return new


def _lost_protections(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """Counted without the channels' names, so that one may take another's place."""
    before, after = _protections(old), _protections(new)
    fewer = Counter(before.values()) - Counter(after.values())
    return [key for key, kind in before.items() if kind in fewer and key not in after]


def _protections(values: Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    """By each one's full name, that name's parts without its channel's."""
    return {
        name: (*key[:2], *key[3:]) if key[:2] == ("alerts", "channels") else key
        for key in _keys(values)
        if (name := ".".join(key)).startswith(_PROTECTIONS) and key[-1] not in _DISCLOSURES
    }


def _keys(values: Mapping[str, Any], *table: str) -> Iterator[tuple[str, ...]]:
    for name, value in values.items():
        yield from _keys(value, *table, name) if isinstance(value, dict) else [(*table, name)]


def _retention(values: Mapping[str, Any]) -> object:
    privacy = values.get("privacy")
    return privacy.get("retention_days") if isinstance(privacy, dict) else None


def _keeping_restart_keys(old: _Table, new: _Table) -> tuple[_Table, list[str]]:
    """Also names those of them that have changed."""
    values, kept = {}, list[str]()
    for name, declared in type(old).model_fields.items():
        before, after = getattr(old, name), getattr(new, name)
        if needs_restart(declared) and before != after:
            values[name] = before
            kept.append(name)
        elif isinstance(before, SettingsTable) and isinstance(after, SettingsTable):
            values[name], inner = _keeping_restart_keys(before, after)
            kept += (f"{name}.{key}" for key in inner)
    return new.model_copy(update=values), kept
