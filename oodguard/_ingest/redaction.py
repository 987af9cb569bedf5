"""The redaction that the settings ask for."""

from functools import lru_cache

from oodguard._core.settings.ingest import Sensitive
from oodguard._core.workspace import Workspace
from oodguard._ingest.privacy.redaction import Redactor
from oodguard._trace.errors import InputError
from oodguard._trace.payloads.draft import Reply


def redactor(workspace: Workspace) -> Redactor:
    chosen = workspace.settings.privacy
    return _compiled(chosen.redact, tuple(chosen.patterns.items()))


def kept_text(workspace: Workspace, text: str | None) -> str | None:
    """What may be stored of a note or a correction."""
    return redactor(workspace).text(text) if workspace.settings.privacy.keep_text else None


def require_text(workspace: Workspace, instead: str) -> None:
    if not workspace.settings.privacy.keep_text:
        raise InputError(f"Stored traces have no text, since privacy.keep_text is off. {instead}")


def redact_reply(workspace: Workspace, reply: Reply, *asked: str | None) -> Reply:
    """`asked` is the request's text, whose secrets the reply may repeat."""
    said = (reply.reasoning, reply.answer, *(call["arguments"] for call in reply.tool_calls))
    reasoning, answer, *rest = redactor(workspace).together(*said, *asked)
    pairs = zip(reply.tool_calls, rest, strict=False)
    calls = tuple(call | {"arguments": arguments or ""} for call, arguments in pairs)
    return reply._replace(reasoning=reasoning, answer=answer, tool_calls=calls)


@lru_cache(maxsize=8)
def _compiled(kinds: tuple[Sensitive, ...], patterns: tuple[tuple[str, str], ...]) -> Redactor:
    return Redactor(kinds, dict(patterns))
