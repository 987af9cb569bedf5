"""What every framework's reader makes of a run: its model calls, each with what it was sent."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from oodguard._trace.history import as_sent
from oodguard._trace.payloads.draft import Reply
from oodguard._trace.payloads.request import Request, request_of
from oodguard._trace.payloads.transcript import Transcript


class Step(NamedTuple):
    request: Request
    reply: Reply
    finished: bool = True


class Reader(ABC):
    """Is given a run's results, events or error, and tells its messages in order."""

    def __init__(self, request: Request, began: float) -> None:
        self.request, self.began = request, began
        """What the watched function was asked, and when, in seconds since 1970."""
        self.steps: list[Step] = []
        self.reply: Reply | None = None
        """How the run answered, for where it shows no call."""
        self.complete = False
        """That reply is whole, though nobody saw its stream end."""
        self.passages: tuple[str, ...] = ()
        self.system, self.tools = request.system, request.tools
        self.error: object = None
        """What ended the run, where its result keeps that."""
        self.paused = False
        """It waits for a person, and once resumed will show these calls again."""
        self.start()

    @staticmethod
    @abstractmethod
    def knows(value: object) -> bool: ...

    @classmethod
    def knows_chunk(cls, chunk: object) -> bool:
        return cls.knows(chunk)

    @abstractmethod
    def add(self, value: object) -> None:
        """Takes a value that it knows."""

    @abstractmethod
    def close(self) -> None:
        """Nothing more will come."""

    def start(self, messages: Iterable[object] | None = None) -> None:
        """A stream does not show what was asked, so by default that is the function's request."""
        asked = as_sent(self.request.history, self.request.prompt)
        self.transcript = Transcript(asked if messages is None else messages)
        self.waiting = True
        """The next thing to happen is a call."""

    def hear(self, message: object) -> None:
        self.transcript.add(message)
        self.waiting = True

    def called(self, reply: Reply, said: Iterable[object] = (), *, finished: bool = True) -> None:
        """`said` is the reply as later calls are sent it."""
        sent = request_of(self.transcript) or self.request
        request = sent._replace(
            system=sent.system or self.system,
            model=self.request.model,
            tools=self.tools,
            passages=sent.passages or self.request.passages,
            previous_response_id=None if self.steps else self.request.previous_response_id,
        )
        self.steps.append(Step(request, reply, finished))
        self.transcript.extend(said)
        self.waiting = False


def class_of(value: object, package: str) -> str:
    kind: type = type(value)
    return class_in(kind, package)


@lru_cache(maxsize=1024)
def class_in(kind: type, package: str) -> str:
    """The name of the package's nearest class that it is or extends. Nothing is imported."""
    theirs = (each for each in kind.__mro__ if str(each.__module__).partition(".")[0] == package)
    return next((each.__name__.partition("[")[0] for each in theirs), "")
