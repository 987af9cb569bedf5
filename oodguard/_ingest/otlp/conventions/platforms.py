"""The SDKs of Langfuse and LangSmith, which write a request and a reply as they are."""

from collections.abc import Callable

from oodguard._ingest.otlp.conventions.convention import Convention, inside
from oodguard._ingest.otlp.wire import Attributes
from oodguard._ingest.rows.logged_call import mapping, token_counts


def _tokens(name: str) -> tuple[Callable[[Attributes], object]]:
    def read(attributes: Attributes) -> object:
        usage = attributes.get("langfuse.observation.usage_details")
        return usage and token_counts(mapping(usage))[name]

    return (read,)


LANGFUSE = Convention(
    name="Langfuse",
    kind=("langfuse.observation.type",),
    input=("langfuse.observation.input",),
    output=("langfuse.observation.output",),
    model=("langfuse.observation.model.name",),
    input_tokens=_tokens("input_tokens"),
    output_tokens=_tokens("output_tokens"),
    reasoning_tokens=_tokens("reasoning_tokens"),
    cost=(inside("langfuse.observation.cost_details", "total"),),
    session=("langfuse.session.id",),
    user=("langfuse.user.id",),
)
LANGSMITH = Convention(
    name="LangSmith",
    kind=("langsmith.span.kind",),
    session=("langsmith.metadata.thread_id", "langsmith.metadata.session_id"),
    user=("langsmith.metadata.user_id",),
)
