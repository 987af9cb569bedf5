"""What a check says."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from oodguard._core.workspace import Workspace

State = Literal["ok", "note", "problem", "unknown"]


@dataclass(frozen=True, slots=True)
class CheckResult:
    state: State
    """A note is worth knowing but loses nothing. Unknown means too little data to say."""
    message: str
    mend: str | None = None


Check = Callable[[Workspace, datetime], Iterable[CheckResult]]
"""Yields nothing where it does not apply. An `OodguardError` that it raises is a problem found."""
