"""The replies to several requests in one list, as LangChain's `batch` or a `gather` gives them."""

from collections.abc import Sequence
from typing import Any

from oodguard._trace.payloads.draft import Reply
from oodguard._trace.payloads.fields import is_a
from oodguard._trace.payloads.frameworks.steps import Reader, Step
from oodguard._trace.payloads.request import Request
from oodguard._trace.payloads.returned import is_a_batch, read_returned


class Batch(Reader):
    """Its calls stand side by side, so none is in another's history."""

    def __init__(self, request: Request, began: float, each: Sequence[Request | None] = ()) -> None:
        super().__init__(request, began)
        self._each, self.waiting = each, False
        """What each was asked, where the arguments show that."""

    @staticmethod
    def knows(value: object) -> bool:
        return is_a_batch(value)

    def add(self, value: Any) -> None:
        for place, result in enumerate(value):
            request = (self._each and self._each[place]) or self.request
            failed = Reply(model=request.model, status="failed")
            reply = failed if is_a(result, Exception) else read_returned(result, request.model)
            self.steps.append(Step(request, reply))

    def close(self) -> None:
        pass
