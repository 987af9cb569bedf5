"""`--sample SEED`, behind `make quick`: each file's tests in a drawn order, until its time is up.

So every file is tried, a quick one whole, and no list of tests has to be kept up.
"""

import time
from collections import Counter
from itertools import groupby
from random import Random

import pytest

# With the test that overruns it, this comes to two or three minutes on two cores.
SECONDS_A_FILE = 0.5


class Sampler:
    def __init__(self, seed):
        self._seed, self._spent = seed, Counter()

    def pytest_collection_modifyitems(self, items):
        files = [list(tests) for _, tests in groupby(items, lambda item: item.path)]
        for tests in files:
            Random(self._seed).shuffle(tests)
        items[:] = [item for tests in files for item in tests]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        if self._spent[item.path] > SECONDS_A_FILE:
            item.add_marker(pytest.mark.skip(reason="not in this sample"))
        started = time.monotonic()
        result = yield
        self._spent[item.path] += time.monotonic() - started
        return result
