"""An out-of-distribution risk monitor for chain-of-thought systems in production."""

from importlib import import_module
from typing import TYPE_CHECKING

from oodguard._trace.errors import OodguardError
from oodguard._version import __version__ as __version__

__all__ = [
    "Assessment",
    "Baseline",
    "Choice",
    "OodguardError",
    "Trace",
    "check",
    "context",
    "feedback",
    "flush",
    "last_trace_id",
    "route",
    "route_async",
    "watch",
    "wrap",
]

if TYPE_CHECKING:
    from oodguard._notebook import Baseline
    from oodguard._sdk.choice import Choice
    from oodguard._sdk.guard import check
    from oodguard._sdk.reporting import feedback, flush
    from oodguard._sdk.router import route, route_async
    from oodguard._sdk.scope import context, last_trace_id
    from oodguard._sdk.watch import watch
    from oodguard._sdk.wrap import wrap
    from oodguard._trace.records import Assessment, Trace
else:
    # Each is imported when first used: a service needs no numpy, and the command line no SDK.
    _MODULES = {
        "Assessment": "_trace.records",
        "Baseline": "_notebook",
        "Choice": "_sdk.choice",
        "Trace": "_trace.records",
        "check": "_sdk.guard",
        "context": "_sdk.scope",
        "feedback": "_sdk.reporting",
        "flush": "_sdk.reporting",
        "last_trace_id": "_sdk.scope",
        "route": "_sdk.router",
        "route_async": "_sdk.router",
        "watch": "_sdk.watch",
        "wrap": "_sdk.wrap",
    }

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'oodguard' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"oodguard.{_MODULES[name]}"), name)
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *__all__})
