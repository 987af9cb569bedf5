import random

import pytest

from oodguard._core.cache import Cache

MB = 10**6


def share_found(cache: Cache[int, str], keys: range, rounds: int = 20) -> float:
    """In the last half of the rounds, with the keys taking turns."""
    found = []
    for key in [*keys] * rounds:
        found.append(cache.get(key) is not None)
        if not found[-1]:
            cache.put(key, "value", MB)
    return sum(found[len(found) // 2 :]) / (len(found) // 2)


@pytest.mark.parametrize(("apps", "least"), [(100, 1), (101, 0.95), (110, 0.78), (150, 0.38)])
def test_turns_past_the_bound_miss_by_degrees(apps: int, least: float) -> None:
    assert share_found(Cache(100 * MB + MB // 2), range(apps)) >= least


def test_new_keys_take_the_place_of_those_no_longer_used() -> None:
    cache = Cache[int, str](100 * MB)
    share_found(cache, range(100))
    assert share_found(cache, range(100, 150)) > 0.99


def test_what_is_kept_never_passes_the_bound() -> None:
    cache, rng = Cache[int, int](10 * MB), random.Random(0)
    for _ in range(500):
        key, size = rng.randrange(30), rng.randrange(3 * MB)
        cache.put(key, size, size)
        assert cache.get(key) == size
        assert sum(cache.get(each) or 0 for each in range(30)) <= cache.bytes <= 10 * MB


def test_a_value_larger_than_the_cache_is_kept_alone() -> None:
    cache = Cache[str, int](MB)
    cache.put("small", 1, 10)
    cache.put("huge", 2, 5 * MB)
    assert (cache.get("small"), cache.pop("huge"), cache.bytes) == (None, 2, 0)
