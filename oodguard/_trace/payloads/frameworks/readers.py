"""Finding the framework that a value comes from."""

import sys

from oodguard._trace.payloads.frameworks.langgraph import LangGraph
from oodguard._trace.payloads.frameworks.llama_index import LlamaIndex
from oodguard._trace.payloads.frameworks.openai_agents import OpenAIAgents
from oodguard._trace.payloads.frameworks.pydantic_ai import PydanticAI
from oodguard._trace.payloads.frameworks.steps import Reader

READERS: dict[str, type[Reader]] = {
    "pydantic_ai": PydanticAI,
    "agents": OpenAIAgents,
    "llama_index": LlamaIndex,
    "langchain_core": LangGraph,
}
"""By the package that must have been imported for there to be anything to read."""


def reader_of(value: object) -> type[Reader] | None:
    for package, reader in READERS.items():
        if package in sys.modules and reader.knows(value):
            return reader
    return None
