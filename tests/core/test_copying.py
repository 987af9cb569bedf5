from dataclasses import dataclass

from oodguard import Trace
from oodguard._core.copying import copy_with


def test_a_connectors_own_kind_of_trace_can_be_copied():
    @dataclass(frozen=True, kw_only=True)
    class Ticketed(Trace):
        ticket: str = ""

    given = Ticketed(prompt="Why?", ticket="T-1")
    assert copy_with(given, id="7") == Ticketed(id="7", prompt="Why?", ticket="T-1")
