"""The pages' one cache, for results that take seconds."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import streamlit as st

from oodguard._server.dashboard.backend import Backend

_T = TypeVar("_T")

# Few, so that visitors who flick through periods cannot take every core from the worker.
_background = ThreadPoolExecutor(2)


def kept(
    backend: Backend,
    key: tuple[object, ...],
    work: Callable[[], _T],
    worth_keeping: Callable[[_T], object] = lambda result: True,
) -> _T:
    """For two minutes, or until a `forget` in any process, since a result may quote traces."""
    erasures = backend.erasures()
    result: _T = _result(key, erasures, work)
    if not worth_keeping(result):
        _result.clear(key, erasures)
    return result


def started(backend: Backend, key: tuple[object, ...], work: Callable[[], _T]) -> Future[_T]:
    """As `kept`, while the page goes on drawing. A click does not start the work again."""
    return kept(
        backend,
        key,
        lambda: _background.submit(work),
        worth_keeping=lambda future: not (future.done() and future.exception()),
    )


@st.cache_resource(ttl=120, max_entries=24, show_spinner="Measuring…")
def _result(key: tuple[object, ...], erasures: int, _work: Callable[[], Any]) -> Any:
    return _work()
