"""Finding the framework that a value comes from."""

from functools import lru_cache

from oodguard._trace.payloads.frameworks.langgraph import LangGraph
from oodguard._trace.payloads.frameworks.llama_index import LlamaIndex
from oodguard._trace.payloads.frameworks.openai_agents import OpenAIAgents
from oodguard._trace.payloads.frameworks.pydantic_ai import PydanticAI
from oodguard._trace.payloads.frameworks.steps import Reader, class_in

_BY_PACKAGE: dict[str, type[Reader]] = {
    "pydantic_ai": PydanticAI,
    "agents": OpenAIAgents,
    "llama_index": LlamaIndex,
    "langgraph": LangGraph,
    "langchain_core": LangGraph,
}


def reader_of(value: object) -> type[Reader] | None:
    kind: type = type(value)
    reader = _reader_for(kind)
    return reader if reader and reader.knows(value) else None


def chunk_reader_of(chunk: object) -> type[Reader] | None:
    kind: type = type(chunk)
    reader = _reader_for(kind)
    return reader if reader and reader.knows_chunk(chunk) else None


@lru_cache(maxsize=256)
def _reader_for(kind: type) -> type[Reader] | None:
    for package, reader in _BY_PACKAGE.items():
        if class_in(kind, package):
            return reader
    # Only LangGraph's are of no class of its own.
    return LangGraph if issubclass(kind, (dict, list, tuple)) else None
