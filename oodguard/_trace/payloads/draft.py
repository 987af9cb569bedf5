"""A reply as it is pieced together, from one body or from many chunks."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from oodguard._trace.payloads.fields import amount, as_json, count, from_json, text
from oodguard._trace.payloads.logprobs import LogProbs
from oodguard._trace.payloads.media import without_media
from oodguard._trace.payloads.split import only_explains, split_marked, split_reply
from oodguard._trace.records import ReasoningKind, Status

# These return a summary of their reasoning, and nothing in the payload says so.
_SUMMARISES = re.compile(r"gemini|claude(?!-3)|gpt-[5-9]|(?:^|/)o[134](?:-|$)", re.IGNORECASE)


class Reply(NamedTuple):
    """What a model sent back. A tuple, because one is built on every watched call."""

    reasoning: str | None = None
    reasoning_kind: ReasoningKind = "none"
    answer: str | None = None
    """None where no reply was seen; empty where the model gave no answer."""
    model: str | None = None
    finish_reason: str | None = None
    status: Status = "ok"
    tool_calls: tuple[dict[str, str], ...] = ()
    input_tokens: int | None = None
    output_tokens: int | None = None
    """With the reasoning tokens, however the provider counts."""
    reasoning_tokens: int | None = None
    id: str | None = None
    """The provider's own."""
    created: object = None
    """The provider's time of the call, as it was written."""
    cost: float | None = None
    logprob_mean: float | None = None
    logprob_least: float | None = None


class Passage:
    """Text that arrives in pieces. Pieces run on, and blocks are parted by a blank line."""

    __slots__ = ("_block_ended", "_pieces")

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._block_ended = False

    def add(self, piece: object) -> None:
        if piece is not None and (piece := text(piece)):
            if self._block_ended:
                # A citation is a block of its own, in the middle of a sentence.
                if self._pieces[-1][-1] != " " and piece[0] not in " ,.;:)":
                    self._pieces.append("\n\n")
                self._block_ended = False
            self._pieces.append(piece)

    def end_block(self) -> None:
        self._block_ended = bool(self._pieces)

    def text(self) -> str:
        return "".join(self._pieces).strip()


class Draft:
    """Providers write into it. A later statement of a fact replaces an earlier one."""

    model: str | None = None
    finish_reason: str | None = None
    id: str | None = None
    created: object = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost: float | None = None
    failed = False
    reasoned = False
    """There was a reasoning block, even if it could not be read."""
    summarised = False
    """The payload says that `reasoning` is a summary."""
    in_commentary = False
    """The text now streaming is a remark on the way, and not the answer."""
    unread = False
    """Some of the content was of an unknown shape."""
    block_index: object = None
    """Which block the last chunk belonged to."""

    def __init__(self) -> None:
        self.logprobs = LogProbs()
        self.clear_content()

    def clear_content(self) -> None:
        self.answer = Passage()
        self.reasoning = Passage()
        self.summary = Passage()
        # Gateways repeat the reasoning in a second field, which is read if the first is empty.
        self.reasoning_copy = Passage()
        # Reasoning that the application asked for as a field of its own.
        self.written_reasoning = Passage()
        self._calls: dict[object, tuple[str, list[str]]] = {}

    def end_block(self) -> None:
        self.answer.end_block()
        self.reasoning.end_block()
        self.summary.end_block()

    def describe(
        self, *, model: Any = None, finish: Any = None, reply_id: Any = None, created: Any = None
    ) -> None:
        self.model = text(model) or self.model
        self.finish_reason = text(finish) or self.finish_reason
        self.id = self.id or text(reply_id) or None
        self.created = self.created or created  # Azure's first chunk states 0.

    def count_tokens(self, given: object, produced: object, reasoning: object = None) -> None:
        if (number := count(given)) is not None:
            self.input_tokens = number
        if (number := count(produced)) is not None:
            self.output_tokens = number
        if (number := count(reasoning)) is not None:
            self.reasoning_tokens = number

    def add_cost(self, stated: object) -> None:
        if (cost := amount(stated)) is not None:
            self.cost = cost

    def add_call(self, name: object, arguments: object, index: object = None) -> None:
        """Start a tool call. Its arguments may follow in pieces under the same index."""
        name, piece = text(name), as_json(arguments)
        key = index if isinstance(index, int) else object()
        if key in self._calls:
            begun, pieces = self._calls[key]
            # Some servers repeat the name with each piece; others give every call the index 0.
            if begun == name and not (pieces[-1].endswith("}") and piece.startswith("{")):
                pieces.append(piece)
                return
            key = object()
        self._calls[key] = (name, [piece])

    def add_arguments(self, index: object, piece: object) -> None:
        if isinstance(index, int) and index in self._calls:
            self._calls[index][1].append(text(piece))

    def reply(self, requested_model: str | None = None) -> Reply:
        model = self.model or requested_model
        answer = self.answer.text()
        reasoning, kind, stated = settle(*self._own_reasoning(model), answer, self.finish_reason)
        return Reply(
            reasoning,
            kind,
            None if self.unread and not (answer or self._calls) else stated,
            model,
            self.finish_reason,
            "failed" if self.failed or self.finish_reason == "error" else "ok",
            tuple(_tool_call(name, pieces) for name, pieces in self._calls.values()),
            self.input_tokens,
            self.output_tokens,
            self.reasoning_tokens,
            self.id,
            self.created,
            self.cost,
            *self.logprobs.summary(),
        )

    def _own_reasoning(self, model: str | None) -> tuple[str | None, ReasoningKind]:
        """The reasoning that came apart from the answer."""
        if reasoning := self.written_reasoning.text():
            return reasoning, "raw"
        if reasoning := self.reasoning.text() or self.reasoning_copy.text():
            return reasoning, "summary" if self.summarised else kind_given_by(model)
        if summary := self.summary.text():
            return summary, "summary"
        return None, "hidden" if self.reasoned or self.reasoning_tokens else "none"


def settle(
    reasoning: str | None, kind: ReasoningKind, answer: str, finish_reason: str | None
) -> tuple[str | None, ReasoningKind, str]:
    """Reasoning, its kind and the answer, once any reasoning inside the answer is taken out."""
    if kind == "none":
        inline, answer = split_reply(answer, finish_reason)
    elif (kind == "hidden" and not only_explains(answer)) or answer.startswith("<"):
        # The model reasoned elsewhere, so its prose is all answer, and so are the grounds it gives.
        inline, answer = split_marked(answer)
    else:
        inline = None
    if inline == "" and kind == "none":
        return inline, kind, answer
    return (inline, "raw", answer) if inline and not reasoning else (reasoning, kind, answer)


@lru_cache(maxsize=256)
def kind_given_by(model: str | None) -> ReasoningKind:
    """What this model's reasoning is, where it can be read and the payload does not say."""
    return "summary" if _SUMMARISES.search(model or "") else "raw"


def _tool_call(name: str, pieces: list[str]) -> dict[str, str]:
    return {"name": name, "arguments": arguments_text("".join(pieces))}


def arguments_text(written: str) -> str:
    """Streamed arguments are spaced as the model wrote them, and parsed ones are not."""
    return without_media(as_json(from_json(written or "{}")))
