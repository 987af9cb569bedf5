"""Finds a new topic by recent prompts that crowd together where the baseline has next to none.

A ball is drawn around each prompt's neighbourhood, out to its k-th nearest in the baseline. In any
traffic, the share of usual prompts in it is Beta(k, n + 1 - k), so the number of recent ones is
beta-binomial. The chance of an alarm therefore holds on average over baselines. It takes no prompt
that is odd by itself, which one of a near topic beside a small baseline seldom is.
"""

import math

import numpy as np
from scipy.special import betaln

from oodguard._core.vectors import Vectors
from oodguard._drift.monitors.base import SignalChange, State
from oodguard._drift.monitors.observations import Observations, Usual
from oodguard._drift.monitors.packing import packed, unpacked
from oodguard._drift.monitors.sketches import BYTES, COLUMN, distances, signs
from oodguard._scoring.measures.table import Floats, Ints, Mask, Styles

NAME, SIGNAL = "crowding", "crowd"
_NOTHING_SEEN: State = {"known": "", "window": "", "starts": []}

# In sessions. A topic of a tenth has about 40 in the window, and under 30 can be a crowd.
_STRETCH, _STRETCHES = 25, 16
_WINDOW = _STRETCH * _STRETCHES
# The values of k. A topic that is close to usual ones needs a ball with a few of theirs in it.
_REACHES, _MIDDLE = np.array([1, 2, 4, 6]), 2
# A larger baseline sees a new topic by its odd prompts, and would only cost time here.
_MOST_USUAL = 1_000
# The hours move usual topics about, so a ball may get so many more calls than the window has.
# Without that, CLINC150's nights raised two incidents in 24 days (`benchmarks.crowding`).
_BUSIER = 1.15
# A twentieth of the window, however unlikely fewer are.
_LEAST_CROWD = 20
# A center is the mean of so many prompts, about a crowd's size. They are of the baseline and the
# window alike, which keeps the test fair. It is worked out only near this share of a crowd.
_AVERAGED, _WORTH_A_LOOK = 25, 0.4
# Twice what a topic of a tenth brings, so that one client's burst is no crowd.
_MOST_IN_A_STRETCH = 5
# In bits. Prompts this close, at a cosine of about 0.97, are one that was sent again.
_SAME = 20
# A signal stays up while crowds are this share of the size that raises it. It comes down after
# these stretches without one, in which a topic of a tenth would bring twenty calls.
_LINGERING, _CALM = 0.75, 8
# A small baseline may lack a usual topic that swells each night, just enough to be a crowd. So the
# last few crowds must be this much larger to count again.
_REMEMBERED, _AGAIN = 8, 1.35


class CrowdingMonitor:
    def __init__(self, usual: Usual) -> None:
        self._usual = _reference(usual.seen[np.unique(usual.units, return_index=True)[1]])
        self.is_blind = len(self._usual) < _AVERAGED
        calls = round(_BUSIER * _WINDOW)
        self._rarities = (
            [] if self.is_blind else [rarities(len(self._usual), k, calls) for k in _REACHES]
        )

    def update(
        self, state: State, units: Observations, watched: Mask, rarity: Floats
    ) -> list[SignalChange]:
        if self.is_blind:
            return []
        if not state:
            state |= {"up": False, "calm": 0, **_NOTHING_SEEN}
        window, starts = _unpacked(state["window"]), state["starts"]
        new = units.columns.styles(COLUMN, BYTES) * watched[:, None]
        findings, done = [], 0
        while done < len(units):
            if not len(window) % _STRETCH:
                window = window[_STRETCH - _WINDOW :]
                starts = [*starts[1 - _STRETCHES :], int(units.rows[done])]
            part = new[done : done + _STRETCH - len(window) % _STRETCH]
            window, done = np.concatenate([window, part]), done + len(part)
            if len(window) % _STRETCH:
                break
            row, needed = int(units.rows[done - 1]), self._needed(rarity[done - 1])
            if not state["up"]:
                findings += self._watch(state, window, needed, row, starts)
            elif self._has_gone(state, window, needed):
                findings.append(SignalChange(SIGNAL, row, None))
                window, starts = window[:0], []  # Or what is left of it could raise it again.
        state |= {"window": packed(window), "starts": starts}
        return findings

    def _needed(self, rarity: float) -> Floats:
        """The size that is a crowd, for each reach."""
        shared = rarity + math.log(len(_REACHES))
        return np.maximum([each.searchsorted(shared) for each in self._rarities], _LEAST_CROWD)

    def _watch(
        self, state: State, window: Styles, needed: Floats, row: int, starts: list[int]
    ) -> list[SignalChange]:
        known = _unpacked(state["known"])
        if not (crowd := self._crowd(window, needed, known)):
            return []
        center, counts = crowd
        state |= {"up": True, "known": packed(np.vstack([known, center])[-_REMEMBERED:])}
        return [SignalChange(SIGNAL, row, starts[_first_stretch(counts)])]

    def _has_gone(self, state: State, window: Styles, needed: Floats) -> bool:
        calm = 0 if self._crowd(window, _LINGERING * needed, window[:0]) else state["calm"] + 1
        gone, calm = calm == _CALM, calm % _CALM
        state |= {"up": not gone, "calm": calm, "quiet": calm >= 2, "fading": calm >= _CALM / 2}
        return bool(gone)

    def _crowd(self, window: Styles, needed: Floats, known: Styles) -> tuple[Styles, Ints] | None:
        """One that a call of the last stretch is in: its center, and its size in each stretch."""
        if not len(centers := _centers(window[-_STRETCH:], window, self._usual, needed[_MIDDLE])):
            return None
        inside = _inside(centers, np.vstack([known, window]), signs(self._usual))
        again, inside = np.split(inside, [len(known)], axis=2)
        least = np.where(again.any(axis=2), _AGAIN, 1) * needed
        inside &= inside[:, :, -_STRETCH:].any(axis=2, keepdims=True)
        for center, reach in np.argwhere(inside.sum(axis=2) >= least):
            members = np.flatnonzero(inside[center, reach])
            stretches = members[_distinct(window[members])] // _STRETCH
            counts = np.bincount(stretches).clip(max=_MOST_IN_A_STRETCH)
            if counts.sum() >= least[center, reach]:
                return np.packbits(centers[center] > 0).view(np.int8), counts
        return None


def in_the_crowd(calls: Observations, since: Observations, usual: Observations) -> Floats:
    """The largest among the first calls since the onset."""
    own, reference = calls.columns.styles(COLUMN, BYTES), _reference(usual)
    recent = since.columns.styles(COLUMN, BYTES)[:_WINDOW]
    recent = recent[_distinct(recent)]
    if len(reference) < _AVERAGED:
        return np.full(len(calls), np.nan)
    if not len(centers := _centers(recent, recent, reference, _LEAST_CROWD)):
        return np.where(own.any(axis=1), 0.0, np.nan)
    largest = _inside(centers, recent, signs(reference)).sum(axis=(1, 2)).argmax()
    inside = _inside(centers[[largest]], own, signs(reference))[0, -1]
    return np.where(own.any(axis=1), inside, np.nan)


def without_prompts(stored: State) -> State:
    """An app's state, less the sketches of each track: they tell what recent prompts were about."""
    return {
        key: (part | _NOTHING_SEEN if key == NAME else without_prompts(part))
        if part and isinstance(part, dict)
        else part
        for key, part in stored.items()
    }


def _first_stretch(counts: Ints) -> int:
    """From which the counts most exceed half of the crowd's rate, which is known only from there.

    >>> _first_stretch(np.array([0] * 11 + [1, 1, 5, 5, 5]))
    13
    """
    first = 0
    for _ in range(2):
        first = int(np.cumsum((counts - counts[first:].mean() / 2)[::-1])[::-1].argmax())
    return first


def _reference(seen: Observations) -> Styles:
    sketches = seen.columns.styles(COLUMN, BYTES)
    known = sketches[sketches.any(axis=1)]
    return known[np.linspace(0, len(known) - 1, min(len(known), _MOST_USUAL)).astype(np.intp)]


def _centers(seeds: Styles, window: Styles, usual: Styles, crowd: float) -> Vectors:
    """For each seed that has many recent calls near it, the sum of its neighbours' signs."""
    none = np.zeros((0, 8 * BYTES), np.float32)
    if (enough := math.ceil(_WORTH_A_LOOK * crowd)) > len(window):
        return none
    # A seed has them if a ball that just holds so many has next to no usual prompts in it.
    radii = np.sort(distances(seeds, window), axis=1)[:, [enough - 1]]
    # A third of them is enough to rule out most seeds.
    for known in (usual[: len(usual) // 3], usual):
        sparse = (distances(seeds, known) <= radii).sum(axis=1) < _REACHES[_MIDDLE]
        seeds, radii = seeds[sparse], radii[sparse]
        if not len(seeds):
            return none
    apart = distances(seeds, pool := np.vstack([usual, window]))
    nearest = apart.argsort(axis=1, kind="stable")[:, :_AVERAGED]
    return np.asarray(signs(pool[nearest.ravel()]).reshape(-1, _AVERAGED, 8 * BYTES).sum(axis=1))


def _inside(centers: Vectors, calls: Styles, usual_signs: Vectors) -> Mask:
    """By center, reach and call. The products are whole numbers, and a tie is outside."""
    edges = np.sort(centers @ usual_signs.T, axis=1)[:, -_REACHES]
    return np.asarray(((centers @ signs(calls).T)[:, None] > edges[..., None]) & calls.any(axis=1))


def _distinct(sketches: Styles) -> Mask:
    return np.asarray(~np.tril(distances(sketches, sketches) <= _SAME, -1).any(axis=1))


def _unpacked(text: str) -> Styles:
    return unpacked(text, (np.int8, (BYTES,)))


def rarities(usual: int, reach: int, calls: int) -> Floats:
    """For each size, minus the log of the chance that a ball holds so many of the calls."""
    sizes, rest = np.arange(calls + 1), usual + 1 - reach
    ways = -np.log1p(calls) - betaln(sizes + 1, calls - sizes + 1)
    chances = ways + betaln(sizes + reach, calls - sizes + rest) - betaln(reach, rest)
    return np.asarray(-np.logaddexp.accumulate(chances[::-1])[::-1])
