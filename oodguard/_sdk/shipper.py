"""The thread that empties a spool folder into the server."""

import random
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from pathlib import Path

from oodguard._sdk import packing, segments, transport, wire
from oodguard._sdk.safety import shielded, warn
from oodguard._sdk.wire import Kind, Record
from oodguard._trace.errors import UnavailableError
from oodguard._trace.records import DEFAULT_APP

_ROUTES: dict[Kind, tuple[str, str]] = {
    "trace": ("/v1/ingest", "traces"),
    "verdict": ("/v1/feedback", "verdicts"),
    "drops": ("/v1/drops", "drops"),
}
# Within the server's limit on verdicts in a request, and enough to spread the cost of its commit.
_BATCH = 500
# Nobody waits on this thread, and giving up on a slow server would only send it the batch again.
_TIMEOUT = 30.0
_REFUSALS = (400, 413, 422)

# Halving a batch down to one bad record takes ten failures. Beyond that the server is at fault.
_MOST_FAILURES_IN_A_ROW = 12

# In seconds. Calls gather into batches, and still reach the monitors at once.
_INTERVAL = 1.0
# A blip is retried at once. After an outage, a server hears from every service within seconds.
_FIRST_BACKOFF = 0.1
_LONGEST_BACKOFF = 10.0
# Held where there is no spool to write to. It is the application's memory, so it is little.
_MEMORY_BYTES = 16 * 2**20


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

    def took_whole(self, lines: Sequence[bytes]) -> bool:
        """A short cut for a small segment. Whatever goes wrong with it is left to `send`."""
        if not (0 < len(lines) <= _BATCH and (body := wire.as_request(lines))):
            return False
        try:
            return transport.post(self._url, _ROUTES["trace"][0], body, _TIMEOUT).ok
        except UnavailableError as error:
            self.problem, self.server_away = str(error), True
            return False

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
        pack = packing.Packer().pack
        payload = {"app": like.app, key: [pack(record.body) for record in batch]}
        return transport.post(self._url, path, payload, _TIMEOUT)


class Shipper:
    def __init__(
        self,
        folder: Path,
        url: str,
        count_drop: Callable[[str, str], None],
        before_round: Callable[[], object],
    ) -> None:
        self._folder = folder
        self._url = url
        self._count_drop = count_drop
        self._before_round = before_round
        self._memory: deque[bytes] = deque()
        self._bytes_in = self._bytes_out = 0  # Each has one writer, so neither needs a lock.
        self._changed = threading.Condition()
        self._flushes: list[_Flush] = []
        self._failures = 0
        self._stopped = False
        self._jitter = random.Random()  # The application's own seeded stream stays untouched.
        self.server_away = False
        threading.Thread(target=self._run, name="oodguard-shipper", daemon=True).start()

    def hold(self, line: bytes) -> bool:
        """Keeps in memory what the disk would not take. False where that is full too."""
        if self._bytes_in - self._bytes_out + len(line) > _MEMORY_BYTES:
            return False
        self._bytes_in += len(line)
        self._memory.append(line)
        if len(self._memory) == 1:
            with self._changed:
                self._changed.notify_all()
        return True

    @property
    def held(self) -> int:
        return len(self._memory)

    def flush(self, timeout: float, *, once: bool = False) -> bool:
        """With `once`, it gives up after one attempt."""
        request = _Flush()
        with self._changed:
            self._flushes.append(request)
            self._failures = 0
            self._changed.notify_all()
            try:
                self._changed.wait_for(lambda: request.done or (once and request.tried), timeout)
                return request.done
            finally:
                self._flushes.remove(request)

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()

    def _run(self) -> None:
        while not self._stopped:
            with self._changed:
                # Only a round that starts after a flush was asked for can answer it.
                answering = list(self._flushes)
            delivery = Delivery(self._url, self._count_drop)
            emptied = bool(self._round(delivery))
            self.server_away = delivery.server_away
            if delivery.problem:
                warn("Calls are kept to be sent later (%s).", delivery.problem)
            self._answer_and_rest(answering, emptied, delivery.retry_after)

    def _answer_and_rest(self, answering: list["_Flush"], emptied: bool, retry_after: int) -> None:
        with self._changed:
            for request in answering:
                request.done, request.tried = emptied, True
            self._changed.notify_all()
            self._failures = 0 if emptied else min(self._failures + 1, 10)
            backoff = min(_FIRST_BACKOFF * 2**self._failures, _LONGEST_BACKOFF)
        time.sleep(retry_after)
        with self._changed:
            self._changed.wait_for(
                lambda: (
                    self._stopped
                    or any(each not in answering for each in self._flushes)
                    or (emptied and self._memory)  # What no disk holds should not wait.
                ),
                _INTERVAL if emptied else backoff * self._jitter.uniform(0.5, 1),
            )

    @shielded
    def _round(self, delivery: Delivery) -> bool:
        """True where all that waited at its start has been delivered."""
        self._before_round()
        emptied = self._ship_memory(delivery)
        try:
            paths = segments.waiting(self._folder)
        except OSError:  # Then nothing was written there either.
            return emptied
        for path in paths:
            if delivery.server_away:
                return False
            try:
                emptied &= self._ship_segment(path, delivery)
            except OSError as error:
                warn("A file in the spool cannot be shipped: %s", error)
                emptied = False
        return emptied

    def _ship_memory(self, delivery: Delivery) -> bool:
        lines = list(self._memory)
        left = delivery.send([record for line in lines if (record := wire.decode(line))])
        kept = [wire.encode(record) for record in left]
        for _ in lines:
            self._memory.popleft()
        self._memory.extendleft(reversed(kept))
        self._bytes_out += sum(map(len, lines)) - sum(map(len, kept))
        return not left

    def _ship_segment(self, path: Path, delivery: Delivery) -> bool:
        with segments.claim(path) as segment:
            if segment is None:
                return not path.exists()
            if not self.server_away and delivery.took_whole(segment.lines):
                segment.keep_only([])
                return True
            records = segment.read()
            left = delivery.send(records)
            if not left or left != records:
                segment.keep_only(left)
            return not left


class _Flush:
    done = tried = False
