"""The watched service of `benchmarks.durability`: `durability_client MANNER CALLS LEDGER`.

It writes each call's number to the ledger once the call has returned. What a call says follows from
its number, so the audit knows what must have been stored.
"""

import json
import multiprocessing
import os
import sys
import time
from pathlib import Path
from typing import Any

import oodguard

PROCESSES = 4
# So many conversations take turns. The first is no conversation, but single questions as text.
LANES, TURNS = 8, 12
BLOCK = LANES * TURNS
SYSTEM = "You work at a bank. Look the account up before you give its balance. " * 20
TOOL = {"name": "balance", "description": "Gives the balance of an account."}


def conversation_of(number: int) -> int | None:
    return number // BLOCK * LANES + number % LANES if number % LANES else None


def planned(number: int) -> oodguard.Trace:
    """An agent's turns: it calls a tool for each question, and then answers from the result.

    Half of the conversations state their session. The others must be joined by their histories.
    """
    tags = {"call": str(number)}
    if (chat := conversation_of(number)) is None:
        return oodguard.Trace(
            prompt=f"what is the balance of account {number}",
            reasoning="Look the account up.",
            answer="It is 12 pounds.",
            tags=tags,
        )
    exchange, is_step = divmod(number % BLOCK // LANES, 2)
    messages = [each for n in range(exchange + 1) for each in _exchange(chat, n)]
    asked, called, _, answered = messages[-4:]
    call = {name: called["tool_calls"][0][name] for name in ("name", "arguments")}
    return oodguard.Trace(
        prompt=asked["content"],
        system=SYSTEM,
        history=tuple(messages[: -1 if is_step else -4]),
        tools=(TOOL,),
        answer=answered["content"] if is_step else "",
        tool_calls=() if is_step else (call,),
        session=f"chat-{chat}" if chat % 2 else None,
        tags=tags,
    )


def _exchange(chat: int, n: int) -> list[Any]:
    account, call_id = f"{chat} part {n}", f"call-{n}"
    call = {"name": "balance", "arguments": json.dumps({"account": account}), "id": call_id}
    result = f"Account {account}: £{chat % 97}.\n" + 'A line of its "statement".\n' * n
    return [
        {"role": "user", "content": f"what is the balance of account {account}"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": result, "name": "balance", "tool_call_id": call_id},
        {"role": "assistant", "content": f"Account {account} holds £{chat % 97}."},
    ]


def _as_sent(message: Any) -> dict[str, Any]:
    """As OpenAI's API spells it."""
    calls = [
        {"id": each.get("id"), "function": {"name": each["name"], "arguments": each["arguments"]}}
        for each in message.get("tool_calls", ())
    ]
    sent = {name: each for name, each in message.items() if name != "name"}
    return sent | {"tool_calls": calls} if calls else sent


def answer(messages: object, tools: object, reply: object) -> object:
    return reply


def call(number: int) -> None:
    trace = planned(number)
    with oodguard.context(session=trace.session, tags=trace.tags):
        if trace.system:
            asked = [{"role": "user", "content": trace.prompt}] if trace.tool_calls else []
            messages = [{"role": "system", "content": SYSTEM}, *trace.history, *asked]
            said = {"role": "assistant", "content": trace.answer, "tool_calls": trace.tool_calls}
            reply = {"choices": [{"message": _as_sent(said)}]}
            ask([*map(_as_sent, messages)], [{"type": "function", "function": TOOL}], reply)
        else:
            ask(trace.prompt, None, f"<think>{trace.reasoning}</think>{trace.answer}")
    os.write(entries, f"{number}\n".encode())


def burst() -> None:
    for number in range(calls):
        call(number)


def steady() -> None:
    """So many calls a second, until told to stop. After a kill it starts other conversations."""
    last = max(map(int, ledger.read_text().split()), default=-2)
    for number in range(((last + 1) // BLOCK + 1) * BLOCK, sys.maxsize):
        if ledger.with_suffix(".stop").exists():
            return
        call(number)
        time.sleep(1 / calls)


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
        workers.map(call, range(calls), chunksize=BLOCK)


def restart() -> None:
    """The service's next start, which ships what the last one left."""
    if not oodguard.flush(timeout=600):
        sys.exit("The spool was not delivered.")


def burst_and_flush() -> None:
    burst()
    restart()


if __name__ == "__main__":
    calls, ledger = int(sys.argv[2]), Path(sys.argv[3])
    entries = os.open(ledger, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    ask = oodguard.watch(app=ledger.name)(answer)
    manners = (burst, steady, fork, pool, restart, burst_and_flush)
    {each.__name__: each for each in manners}[sys.argv[1]]()
