"""Images, audio, video and files. A mark such as `[image]` is kept, and never their bytes."""

import re

from oodguard._trace.memo import Recent
from oodguard._trace.payloads.fields import Fields, dig, fields_of, first, first_text, is_a, text

_MODALITIES = ("image", "audio", "video")
# In a block's type, as in `image_url`, `input_audio`, `document-url` or GenAI's `blob`.
_MEDIA_TYPE = re.compile(
    r"(?:input_)?(?:image|audio|video|file|document)(?:[-_](?:url|file|data|pil|embeds))?"
    r"|binary|blob|container_upload|media|text-plain|uri"
)
_MIME_TYPE = ("modality", "mime_type", "mimeType", "media_type", "mediaType")
_GEMINI_PARTS = ("inline_data", "inlineData", "file_data", "fileData")
_SIGNATURES = {
    "image": re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL),
    "audio": re.compile(rb"RIFF....WAVE|ID3[\x02-\x04]|OggS\x00|fLaC[\x00\x80]", re.DOTALL),
    "file": re.compile(rb"%PDF-\d"),
}
# Shorter than any real picture or sound, and longer than an example in a question about URLs.
_DATA_URL = re.compile(r"data:([\w.+/-]{0,100})(?:;[\w=.-]{1,40}){0,3};base64,[\w+/=-]{64,}", re.A)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a]")

LONG_SYSTEM = 1000
"""From this many characters, a system prompt is as long as all the rest of a usual call."""
_systems = Recent[str]()


def media_mark(part: object) -> str:
    """The mark of a part of a message that is media, in any provider's spelling. Else empty."""
    if is_a(part, bytes):
        return next((_mark(name) for name, start in _SIGNATURES.items() if start.match(part)), "")
    if str(type(part).__module__).startswith("PIL."):
        return _mark("image")
    block = fields_of(part)
    if _MEDIA_TYPE.fullmatch(kind := first_text(block, "type", "kind") or _sole_key(part)):
        return _mark(kind, first_text(block, *_MIME_TYPE))
    if (attached := first(block, *_GEMINI_PARTS)) is not None:
        return _mark(first_text(fields_of(attached), *_MIME_TYPE))
    if first(block, "uri", "data") is not None and (stated := first_text(block, *_MIME_TYPE)):
        return _mark(stated)  # An uploaded file, or a bare blob.
    return _bedrock_mark(fields_of(block.get("guardContent")) or block)


def without_media(written: str) -> str:
    """Text with a mark in place of each `data:` URL.

    >>> without_media(f"See ![](data:image/png;base64,{'A' * 100}).")
    'See ![]([image]).'
    """
    if ";" not in written:  # On every watched call, and one letter is much the quickest to find.
        return written
    return _DATA_URL.sub(lambda url: _mark(url[1]), written) if ";base64," in written else written


def system_without_media(system: str) -> str:
    """Calls share a long one. It is searched once, and they all get the same string."""
    if len(system) < LONG_SYSTEM:
        return without_media(system)
    if (known := _systems.get(system)) is None:
        _systems.put(system, known := without_media(system), len(system))
    return known


def is_binary(body: bytes) -> bool:
    return bool(media_mark(body) or _CONTROL.search(body))


def _sole_key(part: object) -> str:
    """Stands for the type in Qwen's `{"image": ...}` and vLLM's `{"image_url": ...}`."""
    key = text(next(iter(part))) if type(part) is dict and len(part) == 1 else ""
    return key if key.startswith(_MODALITIES) else ""


def _bedrock_mark(block: Fields) -> str:
    names = (*_MODALITIES, "document")
    return next((_mark(name) for name in names if dig(block, name, "source") is not None), "")


def _mark(*hints: str) -> str:
    found = (name for hint in hints for name in _MODALITIES if name in hint.lower())
    return f"[{next(found, 'file')}]"
