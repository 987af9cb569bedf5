"""Taking a stream of text out of its framing: server-sent events, or a line of JSON for each."""

import json
import re
from collections.abc import Iterator, Sequence

from oodguard._trace.payloads.fields import from_json

_FIELD = r"(?:data|event|id|retry)?:"
_STARTS_A_FIELD = re.compile(_FIELD)
_DATA_LINE = re.compile(r"^data:", re.MULTILINE)
# Applications put a model's line breaks into `data:` unescaped, so a blank line alone ends nothing.
_FRAME_END = re.compile(rf"\n\n(?={_FIELD}|\Z)")
# Version 4 of Vercel's AI SDK: a character for the kind of part, and its JSON.
_PART = re.compile(r"([0-9a-k]):(?=[\"{\[])")
_PART_KINDS = {"0": "text", "g": "reasoning", "3": "error"}
_JSON = json.JSONDecoder(strict=False)
_SPACE = re.compile(r"[\s\x1e]*")


def frames_in(pieces: Sequence[str]) -> list[object] | None:
    """The chunks inside, wherever the pieces were cut. None where it is only text.

    >>> frames_in(["event: token\\nda", "ta: Four\\n\\n"])
    [{'event': 'token', 'data': 'Four'}]
    """
    body = "".join(pieces).removeprefix("\ufeff")
    if body.lstrip().startswith("{"):
        return _objects(body)
    if not (_STARTS_A_FIELD.match(body.lstrip("\r\n")) or _PART.match(body)):
        return None
    # What `iter_lines` gives has lost its line breaks.
    if "\n" not in body and all(_STARTS_A_FIELD.match(x) or _PART.match(x) for x in pieces):
        body = "\n\n".join(pieces) + "\n\n" * (len(pieces) > 1)
    body = body.replace("\r\n", "\n").lstrip("\n")
    if _PART.match(body):
        return _parts(body)
    frames = _FRAME_END.split(body)
    if len(frames) == 1:  # No blank lines, as where a relay has left them out.
        frames = body.removesuffix("\n").split("\n")
        if len(frames) == 1 or not all(map(_STARTS_A_FIELD.match, frames)):
            return None
    return list(_events(frames)) if _DATA_LINE.search(body) else None


def _events(frames: list[str]) -> Iterator[object]:
    name = None
    for at, frame in enumerate(frames):
        data = []
        for line in frame.split("\n") if frame else ():
            if line.startswith("event:"):
                name = line.removeprefix("event:").strip()
            elif line.startswith("data:"):
                data.append(line.removeprefix("data:").removeprefix(" "))
            elif data and not _STARTS_A_FIELD.match(line):
                data.append(line)
        is_torn = at == len(frames) - 1 and data and _is_torn(data[-1])
        if data and not is_torn:
            yield {"event": name, "data": "\n".join(data)}
            name = None


def _is_torn(data: str) -> bool:
    return data.startswith("{") and isinstance(from_json(data), str)


def _objects(body: str) -> list[object] | None:
    """One object is no framing, and may well be the model's own JSON."""
    found: list[object] = []
    at = 0
    try:
        while body.startswith("{", at := _after_space(body, at)):
            value, at = _JSON.raw_decode(body, at)
            found.append(value)
    except (ValueError, RecursionError):  # The last was torn, or it is not JSON.
        return found or None
    return found if len(found) > 1 and body[at:].strip() in ("", "[DONE]") else None


def _after_space(body: str, at: int) -> int:
    space = _SPACE.match(body, at)
    return space.end() if space else at


def _parts(body: str) -> list[object] | None:
    lines = [line for line in body.split("\n") if line]
    if not (body.endswith("\n") and all(map(_PART.match, lines))):
        return None
    return [{"event": _PART_KINDS.get(line[0], "other"), "data": line[2:]} for line in lines]
