"""What has been worked out from a baseline, kept in caches that all baselines share."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

from oodguard._core.cache import Cache, bytes_of
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._trace.memo import holds_users_text

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

names: WeakKeyDictionary[FittedBaseline, Hashable] = WeakKeyDictionary()
"""A stored baseline is given the same one whenever it is loaded."""


@dataclass(frozen=True, slots=True)
class _Kept:
    """Keeps a function's result for each baseline and further arguments, even while the baseline
    is out of memory. So the result must not hold the baseline, and nobody may change it."""

    cache: Cache[Hashable, Any]

    def __call__(
        self, work: Callable[Concatenate[FittedBaseline, _Arguments], _Result]
    ) -> Callable[Concatenate[FittedBaseline, _Arguments], _Result]:
        @wraps(work)
        def kept(
            baseline: FittedBaseline, /, *more: _Arguments.args, **named: _Arguments.kwargs
        ) -> _Result:
            key = work, names.setdefault(baseline, object()), more, *named.items()
            result: _Result | None = self.cache.get(key)
            if result is None:
                result = work(baseline, *more, **named)
                self.cache.put(key, result, bytes_of(result))
            return result

        return kept


kept_for_monitors = _Kept(Cache(250 * 10**6))
"""For what each of an app's batches needs, which holds no text. The settings resize it."""
kept_briefly = _Kept(holds_users_text(Cache(100 * 10**6)))
"""For what is needed now and then, such as the members for a report, of one app at a time."""
