"""The pages' one cache, for results that take seconds."""

from collections.abc import Callable
from typing import Any, TypeVar

import streamlit as st

from oodguard._server.dashboard.backend import Backend

_T = TypeVar("_T")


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


@st.cache_resource(ttl=120, max_entries=24, show_spinner="Measuring…")
def _result(key: tuple[object, ...], erasures: int, _work: Callable[[], Any]) -> Any:
    return _work()
