"""Ids for rows that have none, so that reading a log again adds nothing."""

import hashlib
import json

from oodguard._core.copying import copy_with
from oodguard._ingest.protocols import BadRow
from oodguard._ingest.rows.row_with_calls import as_named
from oodguard._ingest.rows.scratch import Scratch
from oodguard._trace.payloads.fields import WithReasoning
from oodguard._trace.records import FIRST_FIELDS, Trace, present_fields

_spell = json.JSONEncoder(sort_keys=True).encode


class MadeId(str):
    """An id that its row did not state. The store keys it, since it may be a digest of secrets."""

    __slots__ = ()


class RereadId(MadeId):
    """In a file that is read from its start. An edited copy gives the same row another id."""

    __slots__ = ()


def digest(*parts: object) -> str:
    return hashlib.blake2b(_spell(parts).encode(), digest_size=16).hexdigest()


def content_of(row: Trace | BadRow) -> str:
    if isinstance(row, BadRow):
        return digest(row.text)
    # A column that a later release reads as a field must not give its row another id.
    fields = {k: v for k, v in present_fields(as_named(row)).items() if k in FIRST_FIELDS}
    if isinstance(tokens := fields.get("output_tokens"), WithReasoning):
        fields["output_tokens"] = tokens.stated
    return digest(fields)


class RowIds:
    """Names each row of one log by its content and by how often that has come before.

    So a row keeps its id when the log grows or another row is mended, and the second asking of a
    prompt has an id of its own.
    """

    def __init__(self, log: str, kind: type[MadeId] = MadeId) -> None:
        self._log = log
        self._kind = kind
        self._seen = Scratch()

    def next_id(self, row: Trace | BadRow) -> str:
        content = content_of(row)
        # A stated time tells today's row from tomorrow's, and holds across overlapping exports.
        timed = isinstance(row, Trace) and row.time
        return digest(None if timed else self._log, content, self._seen.count(content.encode()))

    def named(self, trace: Trace) -> Trace:
        return trace if trace.id else copy_with(trace, id=self._kind(self.next_id(trace)))
