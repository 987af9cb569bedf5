"""Which `context` block the running code is in.

A context variable is enough, except for a block around a `yield`. A generator has no variables of
its own: what it sets stays set for its reader, and is lost where each step runs in another thread's
copy, as under Starlette. So such a block is tied to its generator's frame, and found on the stack.
"""

import sys
import threading
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR
from types import FrameType
from typing import Any

_GENERATOR = CO_GENERATOR | CO_ASYNC_GENERATOR
_AWAITS = _GENERATOR | CO_COROUTINE
# A generator that one of these runs is a context manager, whose block is meant for its user.
_ENTERING = frozenset(
    {"__enter__", "__aenter__", "enter_context", "enter_async_context"}
    | {"call_fixture_func"}  # pytest's.
)


class Block:
    """The fields inside one block, with those of the blocks around it."""

    is_a_generators = False
    """Then a Context that has it does not show that it holds."""
    _frame: FrameType | None = None
    """The generator's, while the block is open."""
    _reader: object = None
    """The task or thread that ran the generator into the block."""
    _inherited = True
    """Whether it holds for a task or thread that has a copy of the reader's Context."""
    _within: "Block | None" = None
    """The innermost generator's block that it is inside, or itself if it is one."""
    _shadowed: "Block | None" = None
    """The block around it in the same generator."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self.fields = fields

    def enter(self, entering: FrameType) -> None:
        outer = _current.get()
        while outer.is_a_generators and not outer._frame:  # Or a worker would collect them.
            outer = outer._outer
        self._outer: Block = outer
        self._within = _on_the_stack()
        if frame := _generator_of(entering):
            self.is_a_generators, self._frame, self._reader = True, frame, _runner()
            self._shadowed = _in_generators.get(frame)
            self._within = _in_generators[frame] = self
            # With two generators in turns, a task could have been started by either.
            running = set(_blocks_on_the_stack())
            while outer is not _NO_BLOCK:
                if outer._frame and outer._reader == self._reader and outer not in running:
                    outer._inherited = self._inherited = False
                outer = outer._outer
        self._token = _current.set(self)

    def leave(self) -> None:
        frame, self._frame = self._frame, None
        if frame and self._shadowed:
            _in_generators[frame] = self._shadowed
        elif frame:
            _in_generators.pop(frame, None)
        current = block = _current.get()
        while block is not self and block is not _NO_BLOCK:
            block = block._outer
        try:
            _current.reset(self._token)
            at_home = True
        except ValueError:  # A framework, or the collector, left it in another Context.
            at_home = False
        del self._token  # It holds the block before this one.
        if block is not self or (frame and current is not self):
            _current.set(current)  # It is a later request's, or another generator's.
        elif not at_home:
            _current.set(self._outer)
        elif self._inherited:
            self.is_a_generators = False  # The tasks that it started keep it, as with any block.

    def _holds_here(self) -> bool:
        """For a generator's block that the Context has, and the stack has not."""
        if not ((frame := self._frame) and self._inherited):
            return False
        # Only a running frame has a caller. An async generator's tasks also run while it waits.
        at_work = frame.f_back or frame.f_code.co_flags & CO_ASYNC_GENERATOR
        return bool(at_work and _runner() != self._reader)


_NO_BLOCK = Block({})
_current: ContextVar[Block] = ContextVar("oodguard_block", default=_NO_BLOCK)
_in_generators: dict[FrameType, Block] = {}
"""The innermost open block of each generator that has one."""


def stated() -> Mapping[str, Any]:
    """What the blocks around the running code say."""
    block = _current.get()
    if not (block.is_a_generators or _in_generators):
        return block.fields
    around = _on_the_stack()
    while block.is_a_generators and block is not around and not block._holds_here():
        block = block._outer
    return (around if around and block._within is not around else block).fields


def _on_the_stack() -> Block | None:
    return next(_blocks_on_the_stack(), None) if _in_generators else None


def _blocks_on_the_stack() -> Iterator[Block]:
    frame: FrameType | None = sys._getframe()
    while frame:
        block = _in_generators.get(frame)
        while block:
            yield block
            block = block._shadowed
        caller = frame.f_back
        # An event loop also runs tasks that are not those of the code that started it.
        if frame.f_code.co_flags & CO_COROUTINE and caller and not caller.f_code.co_flags & _AWAITS:
            return
        frame = caller


def _generator_of(frame: FrameType | None) -> FrameType | None:
    """The frame with the `with` statement, past any context managers, if it is a generator's."""
    while frame:
        caller = frame.f_back
        while caller and caller.f_globals.get("__package__") == __package__:
            caller = caller.f_back
        if frame.f_code.co_flags & _GENERATOR:
            if not (caller and caller.f_code.co_name in _ENTERING):
                return frame
        elif frame.f_code.co_name not in _ENTERING:
            return None
        frame = caller
    return None


def _runner() -> object:
    try:
        return id(sys.modules["asyncio"].current_task()), threading.get_ident()
    except (KeyError, AttributeError, RuntimeError):
        return threading.get_ident()
