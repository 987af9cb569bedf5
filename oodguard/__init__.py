"""An out-of-distribution risk monitor for chain-of-thought systems in production."""

from typing import TYPE_CHECKING

from oodguard._errors import OodguardError
from oodguard._records import Assessment, Trace
from oodguard._sdk.guard import check
from oodguard._sdk.reporting import feedback, flush
from oodguard._sdk.scope import context, last_trace_id
from oodguard._sdk.watch import watch

__version__ = "0.1.0"

__all__ = [
    "Assessment",
    "Baseline",
    "OodguardError",
    "Trace",
    "check",
    "context",
    "feedback",
    "flush",
    "last_trace_id",
    "watch",
]

if TYPE_CHECKING:
    from oodguard._notebook import Baseline
else:
    # All else needs only the standard library, so this is imported when it is first asked for.

    def __getattr__(name):
        if name != "Baseline":
            raise AttributeError(f"module 'oodguard' has no attribute {name!r}")
        from oodguard._notebook import Baseline

        return Baseline

    def __dir__():
        return sorted({*globals(), *__all__})
