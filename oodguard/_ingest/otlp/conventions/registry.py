"""The conventions, and finding a fact in whichever has it. One span often mixes several."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from oodguard._ingest.otlp.conventions.adk import ADK
from oodguard._ingest.otlp.conventions.convention import Convention
from oodguard._ingest.otlp.conventions.genai import GENAI
from oodguard._ingest.otlp.conventions.logfire import LOGFIRE
from oodguard._ingest.otlp.conventions.mlflow import MLFLOW
from oodguard._ingest.otlp.conventions.openinference import OPENINFERENCE
from oodguard._ingest.otlp.conventions.openllmetry import OPENLLMETRY
from oodguard._ingest.otlp.conventions.platforms import LANGFUSE, LANGSMITH
from oodguard._ingest.otlp.conventions.vercel import VERCEL
from oodguard._ingest.otlp.wire import Attributes

CONVENTIONS = (GENAI, OPENLLMETRY, OPENINFERENCE, VERCEL, LANGFUSE, LANGSMITH, MLFLOW, ADK, LOGFIRE)

_NOTHING: tuple[object, ...] = (None, "", [], "{}")
_PLACES = {
    fact: [(each, place) for each in CONVENTIONS for place in getattr(each, fact)]
    for fact in (each.name for each in fields(Convention) if each.default == ())
}
# A tracer's own word for a span comes first: LangSmith gives a template the operation `chat` too.
_PLACES["kind"].sort(key=lambda pair: pair[0] is GENAI)


def stated(attributes: Attributes, *facts: str) -> Iterator[tuple[Convention, Any]]:
    """Each value of these fields of `Convention` that the attributes hold, best first."""
    for fact in facts:
        for convention, place in _PLACES[fact]:
            value = attributes.get(place) if isinstance(place, str) else place(attributes)
            if value not in _NOTHING:
                yield convention, value


def find(attributes: Attributes, *facts: str) -> Any:
    """The first that `stated` would give. A span is asked for some twenty facts."""
    for fact in facts:
        for _, place in _PLACES[fact]:
            value = attributes.get(place) if isinstance(place, str) else place(attributes)
            if value is not None and value not in _NOTHING:
                return value
    return None
