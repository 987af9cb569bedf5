"""What was retrieved for a model to answer from: text, or any library's documents."""

from collections.abc import Iterable

from oodguard._trace.payloads.fields import (
    Fields,
    as_json,
    dig,
    fields_of,
    first,
    first_text,
    is_a,
    is_list,
    items,
    text,
)
from oodguard._trace.payloads.media import without_media
from oodguard._trace.payloads.messages import message_of, visible_text

PASSAGE_NAMES = ("passages", "retrieved_contexts", "contexts", "documents")

_TEXT = (
    *("text", "page_content", "pageContent", "content", "snippet"),
    *("chunk", "passage", "document", "body"),
)
# Where LlamaIndex, Cohere, Bedrock, Elasticsearch and vector stores keep a hit's document.
_WRAPPERS = (
    *("node", "text_resource", "document", "data", "content"),
    *("_source", "payload", "properties", "metadata"),
)


def read_passages(value: object) -> tuple[str, ...]:
    """The text of each document of a list, or of one document. Those with none are left out.

    >>> read_passages(["One.", {"page_content": "Two."}, {"node": {"text": "Three."}, "score": 1}])
    ('One.', 'Two.', 'Three.')
    """
    documents = items(value) if is_list(value) else [value]
    if len(documents) == 1 and is_list(documents[0]) and not _is_scored(documents[0]):
        documents = items(documents[0])  # Chroma has a list for each query.
    found = (_text_of(items(each)[0] if _is_scored(each) else each) for each in documents)
    return tuple(without_media(each) for each in found if each.strip())


def _is_scored(value: object) -> bool:
    return len(pair := items(value)) == 2 and is_a(pair[1], (int, float))


def _text_of(value: object, depth: int = 0) -> str:
    if is_a(value, str):
        return text(value)
    document = message_of(value)
    if found := first_text(document, *_TEXT) or visible_text(items(document.get("content"))):
        return found
    inner = (document.get(name) for name in _WRAPPERS if depth < 2)
    return next(filter(None, (_text_of(each, depth + 1) for each in inner if each is not None)), "")


def attached_passages(parts: Iterable[object]) -> tuple[str, ...]:
    """The documents and search results among a message's blocks, where they are text."""
    found = (_attached(fields_of(part)) for part in parts)
    return tuple(without_media(each) for each in found if each.strip())


def _attached(block: Fields) -> str:
    kind = text(block.get("type"))
    if kind == "search_result":
        return visible_text(block.get("content"))
    if (data := dig(block, "document", "data")) is not None:
        return _text_of(data) or as_json(data)
    source = fields_of(
        block.get("source") if kind == "document" else dig(block, "document", "source")
    )
    if text(source.get("type")) == "text":
        return text(source.get("data"))
    return visible_text(first(source, "text", "content"))
