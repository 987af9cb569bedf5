import gc

import pytest

from oodguard._core.collector import collector_paused


def test_the_first_pause_to_begin_is_the_one_that_ends_it():
    first, second = collector_paused(), collector_paused()
    first.__enter__(), second.__enter__()
    assert not gc.isenabled()
    first.__exit__(None, None, None)
    assert gc.isenabled()
    second.__exit__(None, None, None)
    assert gc.isenabled()


def test_an_error_ends_the_pause():
    with pytest.raises(KeyError), collector_paused():
        raise KeyError
    assert gc.isenabled()
