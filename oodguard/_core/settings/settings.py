"""All settings, and how they are loaded."""

import difflib
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError

from oodguard._core.settings.alerts import AlertSettings, ReportSettings
from oodguard._core.settings.ingest import ConnectorSettings, PrivacySettings
from oodguard._core.settings.judges import JudgeSettings, with_shipped
from oodguard._core.settings.monitoring import (
    BaselineSettings,
    DriftSettings,
    EmbeddingSettings,
    MonitorSettings,
    ReviewSettings,
)
from oodguard._core.settings.probes import OpinionSettings, ProbeSettings, TargetSettings
from oodguard._core.settings.section import RESTART, SettingsTable
from oodguard._core.settings.server import DashboardSettings, ServerSettings, WorkerSettings
from oodguard._sdk.environment import default_home
from oodguard._trace.errors import InputError

FILE_NAME = "oodguard.toml"


class Settings(SettingsTable):
    home: Path
    """The data folder."""
    database_url: Annotated[SecretStr | None, RESTART] = None
    """The database, as a PostgreSQL or SQLite URL. By default, `oodguard.db` in the data folder."""
    public_url: str | None = Field(default=None, pattern=r"^https?://[^/\s]+(/\S*)?$")
    """Where people reach oodguard: for a reverse proxy, and for links in alerts."""
    embedding: EmbeddingSettings = EmbeddingSettings()
    baseline: BaselineSettings = BaselineSettings()
    drift: DriftSettings = DriftSettings()
    server: ServerSettings = ServerSettings()
    worker: WorkerSettings = WorkerSettings()
    monitors: MonitorSettings = MonitorSettings()
    alerts: AlertSettings = AlertSettings()
    review: ReviewSettings = ReviewSettings()
    report: ReportSettings = ReportSettings()
    dashboard: DashboardSettings = DashboardSettings()
    probes: ProbeSettings = ProbeSettings()
    opinions: OpinionSettings = OpinionSettings()
    judges: Annotated[dict[str, JudgeSettings], BeforeValidator(with_shipped)] = Field(
        default_factory=dict
    )
    targets: dict[str, TargetSettings] = Field(default_factory=dict)
    privacy: PrivacySettings = PrivacySettings()
    connectors: dict[str, ConnectorSettings] = Field(default_factory=dict)


class _Variables(Settings, BaseSettings):  # type: ignore[misc]
    """Tells pydantic-settings which variables to look for."""


def load_settings(home: Path | None = None, **flags: Any) -> Settings:
    """`flags` are shaped like the file, as in `server={"port": 80}`. None means not given."""
    home = (home or default_home()).absolute()
    return settings_from(parse(read_file(home / FILE_NAME), home / FILE_NAME), home, flags)


def settings_from(written: dict[str, Any], home: Path, flags: Mapping[str, Any]) -> Settings:
    values = _overlay(_overlay(written, _read_variables()), {**flags, "home": home})
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        problems = "".join(f"\n  {problem}" for problem in _describe(error))
        raise InputError(
            f"Mend these settings in {home / FILE_NAME}, the OODGUARD_* variables or the "
            f"flags:{problems}"
        ) from None


def database_alone() -> Settings | None:
    """Defaults but for the database, if the file is wrong and yet that can be told for certain."""
    path = default_home().absolute() / FILE_NAME
    with suppress(InputError):
        content = read_file(path) or b""
        if not (url := _read_variables().get("database_url")) and b"database_url" in content:
            url = parse(content, path).get("database_url")
            return Settings(home=path.parent, database_url=SecretStr(str(url))) if url else None
        return Settings(home=path.parent, database_url=SecretStr(url) if url else None)
    return None


def read_file(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}") from None


def parse(content: bytes | None, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads((content or b"").decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8, as TOML must be. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"Cannot read {path}: {error}") from None


def _read_variables() -> dict[str, Any]:
    source = EnvSettingsSource(
        _Variables, env_prefix="OODGUARD_", env_nested_delimiter="__", env_ignore_empty=True
    )
    try:
        return source()
    except SettingsError as error:
        raise InputError(f"An OODGUARD_* variable must hold JSON: {error}") from None


def _overlay(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    merged = dict(below)
    for key, value in above.items():
        if isinstance(value, dict) and isinstance(merged.get(key, {}), dict):
            merged[key] = _overlay(merged.get(key, {}), value)
        elif value is not None:
            merged[key] = value
    return merged


def _describe(error: ValidationError) -> Iterator[str]:
    # Values are never quoted: they may be secrets.
    for problem in error.errors():
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] != "extra_forbidden":
            yield f"{key}: {_in_plain_words(problem)}"
        elif guesses := difflib.get_close_matches(key, list(_keys(Settings)), n=1):
            yield f"{key}: no such setting. Did you mean {guesses[0]}?"
        else:
            yield f"{key}: no such setting"


def _in_plain_words(problem: Mapping[str, Any]) -> str:
    if problem["type"] == "missing":
        return "must be given; docs/settings.md describes it"
    if problem["type"] == "too_short" and isinstance(problem["input"], str):
        return f"must have at least {problem['ctx']['min_length']} characters"
    if problem["type"] == "union_tag_not_found":
        return "type must be given; docs/settings.md lists the choices"
    if problem["type"] == "union_tag_invalid":  # Its own message quotes the value.
        return f"type must be one of {problem['ctx']['expected_tags']}"
    return str(problem["msg"]).removeprefix("Value error, ")


def _keys(section: type[SettingsTable], prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        yield prefix + name
        if isinstance(field.default, SettingsTable):
            yield from _keys(type(field.default), f"{prefix}{name}.")
