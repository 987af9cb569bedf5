"""Whether a reply names a model that the baseline lacks."""

import re
import zlib
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from oodguard._scoring.measures.base import Measure, completed
from oodguard._scoring.measures.table import Columns
from oodguard._scoring.prompts.query import Query
from oodguard._trace.textless import LONGEST_LABEL

# A name in fewer units of the baseline is someone's trial, or is made anew for each call.
_LEAST_UNITS = 3
# How providers date a snapshot: gpt-4o-2024-08-06, claude-3-haiku@20240307, gpt-4-0613, gemini-002.
_SNAPSHOT = re.compile(r"[-@:](?:(\d{4}-\d\d-\d\d|\d{8}|\d{4}|0\d\d)|latest)\Z")


class Name(NamedTuple):
    provider: str
    alias: str
    snapshot: str

    def may_be(self, known: "Name") -> bool:
        """A reply that names no model has the request's name, which may say less than the reply's.

        >>> [parse(name).may_be(parse("gpt-4-0314")) for name in ("openai/GPT-4", "gpt-4-0613")]
        [True, False]
        """
        providers = {self.provider, known.provider} - {""}
        same = self.alias == known.alias and len(providers) <= 1
        return same and self.snapshot in ("", known.snapshot)


def parse(model: str) -> Name:
    provider, _, name = model.strip().casefold().rpartition("/")
    if not (dated := _SNAPSHOT.search(name[-LONGEST_LABEL:])):
        return Name(provider, name, "")
    return Name(provider, name.removesuffix(dated[0]), (dated[1] or "").replace("-", ""))


def _fit(queries: Sequence[Query]) -> tuple[str, ...] | None:
    """None where the baseline names no model: a log that begins to has not changed its own."""
    units = Counter(name for name, _ in {(q.trace.model or "", q.unit) for q in queries})
    return tuple(sorted(name for name, count in units.items() if count >= _LEAST_UNITS)) or None


@lru_cache(maxsize=256)
def _novelty(model: str, known: tuple[str, ...]) -> int:
    """0 for a known model, and else a number that tells this name from other new ones."""
    name = parse(model)
    if any(name.may_be(parse(each)) for each in known):
        return 0
    return 1 + zlib.crc32(name.alias.encode(errors="replace") + name.snapshot.encode())


def _measure(known: tuple[str, ...] | None, queries: Sequence[Query]) -> Columns:
    if not known:
        return {}
    return {"new_model": np.array([_novelty(q.trace.model or "", known) for q in queries], float)}


MODELS = Measure(
    applies=lambda query: bool(query.trace.model) and completed(query.trace),
    fit=_fit,
    measure=_measure,
    columns=("new_model",),
)
