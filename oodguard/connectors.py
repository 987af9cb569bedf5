"""The interface for adding a source of traces or a format, and the tools for writing one.

Register a `Source` or a `Format` class in the entry-point group `oodguard.connectors`.
"""

from oodguard._ingest.messages import MessageReader
from oodguard._ingest.protocols import BadRow, Batch, Format, Half, Source
from oodguard._ingest.rows.logged_call import LoggedCall
from oodguard._trace.payloads.fields import from_json

__all__ = [
    "BadRow",
    "Batch",
    "Format",
    "Half",
    "LoggedCall",
    "MessageReader",
    "Source",
    "from_json",
]
