"""Settings for probes, second opinions and the models that they call."""

from typing import Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from oodguard._core.settings.section import SettingsTable
from oodguard._core.settings.server import http_parts

Aim = Literal["instruction", "data", "all"]

# With these, a call could cost more than was reserved for it, or ask something else.
_OWN_FIELDS = {"max_tokens", "max_completion_tokens", "messages", "model", "n", "stream", "system"}
_OWN_IN_RESPONSES = {"background", "conversation", "input", "instructions", "max_output_tokens"}


class TargetSettings(SettingsTable):
    type: Literal["openai", "responses", "anthropic", "python"] = "openai"
    """The API: `openai` (chat completions, from any server), `responses`, `anthropic`, `python`."""
    url: str | None = None
    """The API's base, as in `http://localhost:8000/v1`. By default, the provider's own."""
    model: str | None = None
    """The model to ask for."""
    function: str | None = Field(None, pattern=r"^[\w.]+:[\w.]+$")
    """The function that a `python` target calls, as `module:function`."""
    key_env: str | None = Field(None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    """The environment variable with the API key. Without `url`, the provider's usual one."""
    temperature: float | None = Field(None, ge=0, le=2)
    """The sampling temperature; by default none is sent, since some models refuse one."""
    max_tokens: int = Field(2_048, ge=1)
    """The longest reply, reasoning included."""
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    """Its name in an `openai` request. By default `max_tokens`, until the server refuses that."""
    extra: dict[str, JsonValue] = Field(default_factory=dict)
    """More fields for each request, such as `reasoning_effort`."""
    daily_calls: int = Field(2_000, ge=0)
    """The most requests in one UTC day, retries included."""
    daily_tokens: int = Field(2_000_000, ge=0)
    """The most tokens in one UTC day, in and out together."""
    concurrency: int | None = Field(None, ge=1, le=256)
    """The most requests in flight at once. By default 4, or 1 for `python`."""
    calls_per_minute: float | None = Field(None, gt=0)
    """The most requests a minute from each process. By default 600, or unlimited for `python`."""
    timeout_seconds: float = Field(120, gt=0, le=3_600)
    """How long to wait for one reply."""
    retries: int = Field(4, ge=0, le=20)
    """How often to retry after a rate limit, a server's error or a time-out."""
    cache_hours: float = Field(24, ge=0, le=24 * 365)
    """How long a reply is reused, which is also how long a run can be resumed."""
    input_price: float | None = Field(None, ge=0)
    """The price of a million input tokens. Only `--dry-run` uses it."""
    output_price: float | None = Field(None, ge=0)
    """The price of a million output tokens. Only `--dry-run` uses it."""

    @field_validator("url")
    @classmethod
    def _is_plain_http(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = http_parts(url)
        if parts.username or parts.password or "key" in parts.query.lower():
            raise ValueError("must hold no key or password: name its variable in key_env")
        return url

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        needed = "function" if self.type == "python" else "model"
        if not getattr(self, needed):
            raise ValueError(f"a target of type {self.type} needs a {needed}")
        own = _OWN_FIELDS | _OWN_IN_RESPONSES if self.type == "responses" else _OWN_FIELDS
        if taken := sorted(own & self.extra.keys()):
            raise ValueError(f"extra cannot set {', '.join(taken)}")
        return self


class ProbeSettings(SettingsTable):
    apps: dict[str, str] = Field(default_factory=dict)
    """The target for each app, as in `{ default = "prod" }`. The worker probes only these apps."""
    repeats: int = Field(4, ge=1, le=32)
    """How often each trace is asked again unchanged."""
    kinds: tuple[str, ...] = ("form",)
    """The perturbations that the worker adds: kinds, or `noise`, `form`, `reasoning`, `context`."""
    noise_rate: float = Field(0.1, gt=0, le=1)
    """The share of words that noise changes."""
    noise_aim: Aim = "all"
    """The part of the prompt that noise changes: `instruction`, `data` or `all`."""
    sample_rate: float = Field(0.01, ge=0, le=1)
    """The share of all traces that the worker probes, beside the flagged ones."""
    baseline_rows: int = Field(60, ge=20, le=2_000)
    """How many baseline rows are probed to calibrate the probe axis."""
    daily_set: int = Field(30, ge=0, le=500)
    """How many prompts are asked each day to catch a model swap. 0 turns that off."""


class OpinionSettings(SettingsTable):
    apps: dict[str, str] = Field(default_factory=dict)
    """The target that gives each app its second opinions, as in `{ default = "cheap" }`."""
    sample_rate: float = Field(0.1, ge=0, le=1)
    """The share of all traces that get one, at random, while the daily cap lasts."""
    suspects: bool = True
    """Whether the most suspect traces, and all that wait for review, get one as well."""
