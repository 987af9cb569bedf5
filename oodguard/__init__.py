"""An out-of-distribution risk monitor for chain-of-thought systems in production."""

from oodguard._errors import OodguardError
from oodguard._records import Assessment, Trace

__version__ = "0.1.0"

__all__ = ["Assessment", "OodguardError", "Trace"]
