"""Writing logs and reading them back."""

import json

from oodguard import Trace
from oodguard._admin.export import stored_traces
from oodguard._ingest.sources import read_files
from oodguard._trace.records import Period


def lines(*rows):
    """JSON Lines. A string stands for a row with only that prompt; bytes go in as they are."""
    return b"".join(_line(row) + b"\n" for row in rows)


def _line(row):
    if isinstance(row, bytes):
        return row
    return json.dumps({"prompt": row} if isinstance(row, str) else row).encode()


def write(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def append(path, content):
    with path.open("ab") as file:
        file.write(content)


def rows_in(path, *field_map):
    return [row for batch in read_files([path], list(field_map)) for row in batch.rows]


def notes_on(path, *field_map):
    return "\n".join(note for batch in read_files([path], list(field_map)) for note in batch.notes)


def outline(rows):
    """The prompt of each trace, and the line of each bad row."""
    return [row.prompt if isinstance(row, Trace) else row.line for row in rows]


def stored(workspace, app="default"):
    return [trace for trace, _ in stored_traces(workspace, app, Period())]


def batch_input(*keys):
    bodies = {key: {"messages": [{"role": "user", "content": f"Ask {key}"}]} for key in keys}
    return [{"custom_id": key, "url": "/v1/chat/completions", "body": bodies[key]} for key in keys]


def batch_output(*keys):
    bodies = {key: {"choices": [{"message": {"content": f"Say {key}"}}]} for key in keys}
    return [{"custom_id": k, "response": {"status_code": 200, "body": bodies[k]}} for k in keys]
