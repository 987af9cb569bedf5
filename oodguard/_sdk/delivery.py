"""Sends records in batches, and finds the one that the server cannot take."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from oodguard._sdk import transport
from oodguard._sdk.wire import Kind, Record
from oodguard._trace.errors import UnavailableError
from oodguard._trace.records import DEFAULT_APP

_ROUTES: dict[Kind, tuple[str, str]] = {
    "trace": ("/v1/ingest", "traces"),
    "verdict": ("/v1/feedback", "verdicts"),
    "drops": ("/v1/drops", "drops"),
}
_BATCH = 500
_TIMEOUT = 30.0
_REFUSALS = (400, 413, 422)

# Halving a batch down to one bad record takes ten failures. Beyond that the server is at fault.
_MOST_FAILURES_IN_A_ROW = 12


class Delivery:
    """One attempt to send some records."""

    def __init__(self, url: str, count_drop: Callable[[str, str], None]) -> None:
        self._url = url
        self._count_drop = count_drop
        self._failures = 0
        self.problem: str | None = None
        self.server_away = False
        """Nothing else is worth sending now."""
        self.retry_after = 0

    def send(self, records: Sequence[Record]) -> list[Record]:
        """Returns those that must be sent again."""
        groups: dict[tuple[Kind, str | None], list[Record]] = defaultdict(list)
        for record in records:
            groups[record.kind, record.app].append(record)
        left: list[Record] = []
        for group in groups.values():
            for start in range(0, len(group), _BATCH):
                left += self._send_batch(group[start : start + _BATCH])
        return left

    def _send_batch(self, batch: list[Record]) -> list[Record]:
        if self.server_away:
            return batch
        try:
            response = self._post(batch[0], batch)
            if response.ok:
                self._failures = 0
                return []
            if response.status in _REFUSALS and self._post(batch[0], []).ok:
                # An empty batch is taken, so the fault is in the records and not the set-up.
                return self._halve(batch) if len(batch) > 1 else self._give_up(batch[0])
        except UnavailableError as error:
            self.problem, self.server_away = str(error), True
            return batch
        self.problem, self.retry_after = response.problem(), response.retry_after
        self._failures += 1
        self.server_away = self._failures >= _MOST_FAILURES_IN_A_ROW or (
            # A token may be good for traces and not for verdicts, which must not hold them up.
            response.status != 500 and (batch[0].kind == "trace" or response.status >= 429)
        )
        return self._halve(batch) if response.status == 500 and len(batch) > 1 else batch

    def _halve(self, batch: list[Record]) -> list[Record]:
        half = len(batch) // 2
        failed_first = self._send_batch(batch[:half])
        # Those that failed go to the back, so that next time others are tried before them.
        return self._send_batch(batch[half:]) + failed_first

    def _give_up(self, record: Record) -> list[Record]:
        if record.kind != "drops":
            self._count_drop(record.app or DEFAULT_APP, "refused")
        return []

    def _post(self, like: Record, batch: list[Record]) -> transport.Response:
        path, key = _ROUTES[like.kind]
        payload = {"app": like.app, key: [record.body for record in batch]}
        return transport.post(self._url, path, payload, _TIMEOUT)
