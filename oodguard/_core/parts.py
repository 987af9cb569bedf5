"""Lists and long texts as trees of digests, so that those that overlap share most of their parts.

Where a node or a text's chunk ends depends on its content and not on its place (content-defined
chunking). So a history that has grown or been trimmed, or a system prompt with another date in it,
adds only a few parts.
"""

import hashlib
import json
import re
import threading
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import chain
from operator import itemgetter
from sys import getsizeof
from typing import IO, Any, NamedTuple

from oodguard._core.cache import Cache
from oodguard._trace.errors import InputError
from oodguard._trace.memo import Memo, Recent, holds_users_text
from oodguard._trace.records import MOST_ITEMS, SHARED_FIELDS, Trace, past_limit, present_fields

Part = str | bytes
"""An item as JSON, or a node: the digests of its children, joined."""
Fetch = Callable[[Collection[bytes]], Mapping[bytes, Part]]

_WIDTH = 16
# Over the first byte of each digest. One in eight ends a node, which has from 2 to 32 children.
_NODE = re.compile(rb".{1,30}?[\x00-\x1f]|.{32}", re.DOTALL)
_CLAUSE = re.compile(r"[^\n.,\u3001\u3002\uff0c]{0,1024}[\n.,\u3001\u3002\uff0c]*")
# In characters. A chunk that changes is stored whole, and each has a row of about 100 bytes.
_LEAST_CHUNK, _MEAN_CHUNK, _MOST_CHUNK = 100, 200, 4_096
# In a file, these are kept as parts if they have several chunks: a prompt, if one before it began
# alike for that long, since most prompts share nothing and are quicker to read whole.
_FILED_TEXTS, _SHORTEST_FILED = ("system", "context", "prompt"), 1_024
_spell = json.JSONEncoder(sort_keys=True, ensure_ascii=False, separators=(",", ":")).encode
# Threads read one baseline's members. It is no attribute, since a baseline is pickled for Ray.
_SEEKING = threading.Lock()


class Joined(NamedTuple):
    items: tuple[Any, ...]
    characters: int
    whole: bool


def item_part(item: object, key: bytes = b"") -> tuple[bytes, str]:
    """Its digest and its JSON."""
    text = _spell(item)
    return _digest(key, b"item", text.encode(errors="surrogatepass")), text


_item_parts = Memo(item_part)


def split(items: tuple[Any, ...], into: dict[bytes, Part], key: bytes = b"") -> bytes:
    """Puts the list's parts `into` a dict by their digests, and returns the root's."""

    def node(digests: bytes) -> bytes:
        into[name := _digest(key, b"node", digests)] = digests
        return name

    leaves = _item_parts(items, key)
    into.update(leaves)
    level, unfinished = b"".join(map(itemgetter(0), leaves)), b""
    while ends := [_WIDTH * found.end() for found in _NODE.finditer(level[::_WIDTH])]:
        # What may still grow hangs from the root, so that a new message seldom makes another node.
        unfinished = level[ends[-1] :] + unfinished
        level = b"".join([node(level[a:b]) for a, b in zip([0, *ends], ends, strict=False)])
    return node(level + unfinished)


def chunks(text: str) -> tuple[str, ...]:
    """Each ends with a paragraph, or with a clause that its own checksum picks."""
    found, start, end = [], 0, 0
    least = max(_LEAST_CHUNK, len(text) // MOST_ITEMS + 1)
    for clause in _CLAUSE.findall(text):
        end += len(clause)
        if end - start >= least and (
            clause.endswith("\n\n")
            or zlib.crc32(clause.encode(errors="surrogatepass")) % _MEAN_CHUNK < len(clause)
            or end - start >= _MOST_CHUNK
        ):
            found.append(text[start:end])
            start = end
    return (*found, text[start:]) if start < end else tuple(found)


_text_trees = holds_users_text(Cache[tuple[bytes, str], tuple[bytes, dict[bytes, Part]]](2**24))
_texts = holds_users_text(Cache[bytes, str](2**24))


def split_text(text: str, into: dict[bytes, Part], key: bytes = b"") -> bytes:
    """As `split`, for its chunks. A text that came lately costs one look-up."""
    if not (known := _text_trees.get((key, text))):
        items, tree = chunks(text), dict[bytes, Part]()
        if len(items) == 1:
            root, tree[root] = item_part(text, key)
        else:
            root = split(items, tree, key)
        known = _text_trees.put((key, text), (root, tree), 3 * getsizeof(text))
    if known[0] not in into:
        into.update(known[1])
    return known[0]


def join_texts(roots: Iterable[bytes], fetch: Fetch, cache: Recent[Joined]) -> dict[bytes, str]:
    """Each root is of chunks, or is a message. Traces that share one get the same string."""
    texts = {root: _texts.get(root) or "" for root in roots}
    for root, joined in join([root for root in texts if not texts[root]], fetch, cache).items():
        text = "".join(each if isinstance(each, str) else each["content"] for each in joined.items)
        texts[root] = _texts.put(root, text, getsizeof(text)) if joined.whole else text
    return texts


def children(part: Part) -> list[bytes]:
    if isinstance(part, str):
        return []
    return [part[at : at + _WIDTH] for at in range(0, len(part), _WIDTH)]


def join(roots: Iterable[bytes], fetch: Fetch, cache: Recent[Joined]) -> dict[bytes, Joined]:
    """Each root's list, less any part that is missing. It fetches once for each level."""
    wanted = roots = set(roots)
    parts: dict[bytes, Part] = {}
    done: dict[bytes, Joined] = {}
    while wanted:
        done |= {digest: known for digest in wanted if (known := cache.get(digest))}
        parts |= (found := fetch(wanted.difference(done)))
        wanted = set(chain.from_iterable(map(children, found.values()))).difference(parts, done)

    def joined(digest: bytes) -> Joined:
        if (part := parts.get(digest)) is None:
            return Joined((), 0, whole=False)
        if isinstance(part, str):
            result = Joined((json.loads(part),), len(part), whole=True)
        else:
            below = [done.get(each) or joined(each) for each in children(part)]
            lists, sizes, whole = zip(*below, strict=True)
            if sum(map(len, lists)) > MOST_ITEMS:
                raise ValueError("a list is longer than any that is stored")
            result = Joined(tuple(chain.from_iterable(lists)), sum(sizes), all(whole))
        if result.whole and digest not in roots:  # A root is seldom read twice.
            cache.put(digest, result, result.characters)
        done[digest] = result
        return result

    return {root: done.get(root) or joined(root) for root in roots}


class PartFile:
    """Turns traces into lines of JSON and back, with their parts in a file, each once.

    A line of the file is a digest in hex, then a space and an item, or its children's digests.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._cache = file, Recent[Joined]()
        self._starts: dict[bytes, int] = {}
        self._heads: set[int] = set()
        self._end = 0
        for line in file:
            self._note(line)

    def line_of(self, trace: Trace) -> bytes:
        if problem := past_limit(trace):
            raise InputError(f"A call is too large. {problem}")
        fields, parts = present_fields(trace), dict[bytes, Part]()
        roots = {name: split(fields[name], parts) for name in SHARED_FIELDS if name in fields}
        for name in _FILED_TEXTS:
            if len(text := fields.get(name, "")) >= _SHORTEST_FILED:
                head = hash(text[:_SHORTEST_FILED])
                if name != "prompt" or head in self._heads:
                    fields[name] = [split_text(text, parts).hex()]
                self._heads.add(head)
        for digest in sorted(set(parts).difference(self._starts)):
            part = parts[digest]
            text = digest.hex() + (f" {part}" if isinstance(part, str) else part.hex())
            self._file.seek(self._end)
            self._file.write(line := text.encode(errors="surrogatepass") + b"\n")
            self._note(line)
        return json.dumps(fields | {name: root.hex() for name, root in roots.items()}).encode()

    def trace_of(self, line: bytes) -> Trace:
        fields = json.loads(line)
        roots = {name: bytes.fromhex(fields[name]) for name in SHARED_FIELDS if fields.get(name)}
        lists = join(roots.values(), self._fetch, self._cache)
        filed = (name for name in _FILED_TEXTS if isinstance(fields.get(name), list))
        if of_texts := {name: bytes.fromhex(*fields[name]) for name in filed}:
            texts = join_texts(of_texts.values(), self._fetch, self._cache)
            fields |= {name: texts[root] for name, root in of_texts.items()}
        return Trace.from_dict(fields | {name: lists[root].items for name, root in roots.items()})

    def _note(self, line: bytes) -> None:
        self._starts[bytes.fromhex(line[: 2 * _WIDTH].decode())] = self._end + 2 * _WIDTH
        self._end += len(line)

    def _fetch(self, digests: Collection[bytes]) -> dict[bytes, Part]:
        found: dict[bytes, Part] = {}
        for digest in digests:
            with _SEEKING:
                self._file.seek(self._starts[digest])
                text = self._file.readline().decode(errors="surrogatepass")
            found[digest] = text if text.startswith(" ") else bytes.fromhex(text)
        return found


def _digest(key: bytes, kind: bytes, data: bytes) -> bytes:
    return hashlib.blake2b(data, key=key, person=kind, digest_size=_WIDTH).digest()
