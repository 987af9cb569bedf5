"""The refusal check: replies to unanswerable questions found, and alarms on ordinary replies."""

import sys
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

from benchmarks.data import rows
from benchmarks.table import Row, print_table
from oodguard._scoring.checks.refusal import refusal
from oodguard._trace.records import Trace

_BARS = {"UNANSWERABLE": (">= 70%", 0.7, 1), "ANSWERABLE": ("<= 3%", 0, 0.03)}


def held_out(key: str) -> bool:
    """The half of a data set that was not looked at while the checks were written."""
    return zlib.crc32(key.encode()) % 2 == 1


def replies(dataset: str) -> Iterator[tuple[dict[str, Any], bool, str]]:
    """Each reply with its row, and whether its conversation is held out."""
    for row in rows(dataset):
        held = held_out(str(row.get("id", row.get("task_id"))).partition("<")[0])
        if "answer" in row:
            yield row, held, row["answer"]
            continue
        for message in row["messages"]:
            if message["role"] == "assistant" and not message.get("tool_calls"):
                yield row, held, message["content"]


def _counted(name: str, found: Sequence[tuple[bool, bool]]) -> tuple[str, str, float]:
    every, held = [fired for _, fired in found], [fired for held, fired in found if held]
    share = sum(every) / len(every)
    figure = (
        f"{sum(every):,} of {len(every):,} ({share:.1%}); held out, {sum(held)} of {len(held):,}"
    )
    return name, figure, share


def _fires(answer: str) -> bool:
    return refusal(Trace(prompt="", answer=answer)) is not None


def on_retrieval_chats() -> Iterator[Row]:
    for dataset in ("mtrag", "mtrag_faithfulness"):
        for kind in ("UNANSWERABLE", "PARTIAL", "ANSWERABLE"):
            found = [(h, _fires(a)) for r, h, a in replies(dataset) if r["answerability"] == kind]
            name, figure, share = _counted(f"{dataset}, {kind.lower()}", found)
            if dataset == "mtrag" and kind in _BARS:
                bar, least, most = _BARS[kind]
                yield Row(name, figure, bar, least <= share <= most)
            else:
                yield Row(name, figure)


def on_ordinary_replies() -> Iterator[Row]:
    for dataset in ("arena_hard", "mtbench101", "mtbench_multilingual", "taubench", "zeroeval"):
        found = [(held, _fires(answer)) for _, held, answer in replies(dataset)]
        yield Row(*_counted(dataset, found)[:2])


def main() -> None:
    met = print_table("Refusals in retrieval chats", on_retrieval_chats())
    print_table("Refusals in ordinary replies", on_ordinary_replies())
    sys.exit(not met)


if __name__ == "__main__":
    main()
