"""The watched service of `benchmarks.durability`: `durability_client MANNER CALLS LEDGER`.

It writes each call's prompt to the ledger once the call has returned.
"""

import multiprocessing
import os
import sys
import time
from pathlib import Path

import oodguard

PROCESSES = 4
STEADY_RATE = 200

manner, calls, ledger = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
entries = os.open(ledger, os.O_WRONLY | os.O_APPEND | os.O_CREAT)


@oodguard.watch(app=ledger.name)
def ask(question: str) -> str:
    return "<think>Look the account up, then read its balance.</think>It is 12 pounds."


def call(number: int) -> None:
    prompt = f"what is the balance of account {number}"
    ask(prompt)
    os.write(entries, f"{prompt}\n".encode())


def burst() -> None:
    for number in range(calls):
        call(number)


def steady() -> None:
    """Until told to stop."""
    for number in range(sys.maxsize):
        if ledger.with_suffix(".stop").exists():
            return
        call(number)
        time.sleep(1 / STEADY_RATE)


def fork() -> None:
    """The parent has called before it forks and goes on calling. Children skip all clean-up."""
    call(0)
    children = []
    for share in range(1, PROCESSES + 1):
        child = os.fork() if share < PROCESSES else None
        if child:
            children.append(child)
            continue
        for number in range(share, calls, PROCESSES):
            call(number)
        if child == 0:
            os._exit(0)
    for child in children:
        os.waitpid(child, 0)


def pool() -> None:
    """Leaving the block terminates the pool's processes."""
    with multiprocessing.get_context("fork").Pool(PROCESSES) as workers:
        workers.map(call, range(calls))


def restart() -> None:
    """The service's next start, which ships what the last one left."""
    if not oodguard.flush(timeout=600):
        sys.exit("The spool was not delivered.")


def burst_and_flush() -> None:
    burst()
    restart()


{each.__name__: each for each in (burst, steady, fork, pool, restart, burst_and_flush)}[manner]()
