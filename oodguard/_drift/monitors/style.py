"""Replies are worded in another way, as after a silent change of model.

Style vectors have uncorrelated parts, so the squared gap between a window's mean and the usual one
is about a scaled chi-square. Its mean and spread are worked out for the window's own mix of topics,
and include the error in the baseline's means.
"""

import numpy as np

from oodguard._drift.monitors.base import RELAPSE_ROWS, SignalChange, State
from oodguard._drift.monitors.observations import Observations, Usual
from oodguard._drift.monitors.packing import packed, unpacked
from oodguard._scoring.measures.lengths import COLLAPSED
from oodguard._scoring.measures.style import FULL_LENGTH, LAYOUT_WIDTH
from oodguard._scoring.measures.table import Floats, Ints, Mask

# Calls are summed in blocks, which keeps the state small and costs at most this much delay.
_BLOCK = 16
_SUM = np.dtype("<i2")
_WINDOWS = np.array([3, 6, 16, 64])
"""In blocks: the shortest is for a swap of every call, the longest for a faint change."""
# As long as the third window, which must be calm too before the signal comes down.
_CALM_BLOCKS = 16
# An abrupt end: the shortest window is past its threshold for this many blocks in a row, and
# within as many again the next longer one is calm.
_ABRUPT_BLOCKS = 8
# Half of the shortest window. The mean of fewer vectors is not near enough to normal.
_LEAST_IN_A_WINDOW = 24
# Fewer units give no covariance to bound a window by: of the whole baseline, and of one group.
_LEAST_IN_ALL, _LEAST_IN_A_GROUP = 60, 8
# The tail is longer than that of the chi-square with the same two moments.
_TAIL_CAUTION = 2.5
# A layout that varies in fewer ways, as a one-line answer's does, is only a length.
_LEAST_FREEDOM = 3


def leans_with_the_change(
    column: str, calls: Observations, since: Observations, usual: Observations, layout: bool = False
) -> Floats:
    """1 for each call that lies further towards the changed style than 95% of usual ones."""
    width = usual.columns.styles(column).shape[1]
    now, before, asked = (each.columns.styles(column, width) for each in (since, usual, calls))
    before = before[before.any(axis=1)]
    direction = now.sum(axis=0) - now.any(axis=1).sum() * before.mean(axis=0)
    direction[_parts(layout) or width :] = 0
    leans = asked @ direction > np.quantile(before @ direction, 0.95)
    return np.where(asked.any(axis=1), leans, np.nan)


class StyleMonitor:
    """Calls are compared within *groups*: by topic and, where two are read, by turn."""

    def __init__(self, usual: Usual, column: str, floor: float, *, layout: bool = False) -> None:
        """`floor` is the least change that matters, as the squared length of the mean's shift.

        One for the `layout` reads only those parts of the vectors, and is given two turns of each
        session. Any other must be given one at most.
        """
        self._column, self._floor, self._turns = column, floor, 2 if layout else 1
        self._signal = column.replace("style", "layout") if layout else column
        self._topics = int(usual.seen.topics.max()) + 2  # The last stands for any other.
        self._count = self._topics * self._turns
        whole = usual.seen.columns.styles(column)
        known = whole.any(axis=1) & ~_collapsed(usual.seen)
        styles, units = whole[known, : _parts(layout)] / FULL_LENGTH, usual.units[known]
        self._width, groups = styles.shape[1], self._groups(usual.seen)[known]
        members = [groups == group for group in range(self._count)]
        self._sizes = np.array([len(set(units[each])) for each in members])
        self._known = self._sizes >= _LEAST_IN_A_GROUP
        self.is_blind = len(set(units)) < _LEAST_IN_ALL or not self._known.any()
        self._means = np.zeros((self._count, self._width))
        spreads = np.zeros((self._count, self._width**2))
        for group in np.flatnonzero(self._known):
            self._means[group] = styles[members[group]].mean(axis=0)
            spreads[group] = np.cov(styles[members[group]], rowvar=False).ravel()
        if layout and not self.is_blind:
            used = self._known[groups]
            errors = (styles - self._means[groups])[used]
            self.is_blind = _freedom(errors) < _LEAST_FREEDOM
            spreads *= 1 + _likeness(errors, usual.seen.sessions[known][used])
        self._traces = spreads[:, :: self._width + 1].sum(axis=1)
        self._products = spreads @ spreads.T

    def _groups(self, calls: Observations) -> Ints:
        topics = calls.topics.clip(max=self._topics - 1)
        return np.asarray(topics * self._turns + calls.turns.clip(1, self._turns) - 1)

    def update(
        self, state: State, units: Observations, watched: Mask, rarity: Floats
    ) -> list[SignalChange]:
        if self.is_blind or not len(units):
            return []
        if not state:
            empty = np.zeros((_WINDOWS[-1] + 1, self._width + self._count), _SUM)
            state |= {"sums": packed(empty), "starts": [0] * len(empty), "filled": 0, "blocks": 0}
            state |= {"raised_by": None, "calm": 0, "came_down": None}
        ends = np.arange(_BLOCK - state["filled"] - 1, len(units), _BLOCK)
        sums, starts = self._blocks(state, units, watched, ends)
        if not len(ends):
            return []
        findings = self._judge(state, sums, starts, units.rows[ends], rarity[ends])
        state["blocks"] += len(ends)
        return findings

    def _blocks(
        self, state: State, units: Observations, watched: Mask, ends: Ints
    ) -> tuple[Ints, Ints]:
        """The sums and first rows of the remembered blocks, and then of those just finished."""
        styles = units.columns.styles(self._column, self._width)
        groups = self._groups(units)
        counted = watched & ~_collapsed(units) & styles.any(axis=1) & self._known[groups]
        padded = np.zeros(((len(ends) + 1) * _BLOCK, self._width + self._count), np.int8)
        places = state["filled"] + np.flatnonzero(counted)
        padded[places, : self._width] = styles[counted, : self._width]
        padded[places, self._width + groups[counted]] = 1
        new = padded.reshape(len(ends) + 1, _BLOCK, -1).sum(axis=1, dtype=np.int16)
        sums = np.vstack([unpacked(state["sums"], (_SUM, new.shape[1:])), new[1:]], dtype=_SUM)
        sums[_WINDOWS[-1]] += new[0]
        starts = np.append(state["starts"], np.append(units.rows, 0)[ends + 1])
        starts[_WINDOWS[-1]] = starts[_WINDOWS[-1]] or units.rows[0]
        kept = slice(-_WINDOWS[-1] - 1, None)
        state |= {"sums": packed(sums[kept]), "starts": starts[kept].tolist()}
        state["filled"] = (state["filled"] + len(units)) % _BLOCK
        return sums[:-1].astype(np.int64), starts[:-1]

    def _judge(
        self, state: State, sums: Ints, starts: Ints, rows: Ints, rarity: Floats
    ) -> list[SignalChange]:
        over, calm = self._test(sums, rarity)
        if state["raised_by"] is None and not over.any():
            return []
        findings = []
        for block, row in enumerate(rows.tolist()):
            number = state["blocks"] + block
            if state["raised_by"] is None:
                # A window that reaches back into the last change says nothing new.
                since = np.inf if state["came_down"] is None else number - state["came_down"]
                if (raising := over[:, block] & (since >= _WINDOWS)).any():
                    state |= {"raised_by": int(raising.argmax()), "calm": 0}
                    state |= {"loud_for": 0, "loud_at": None, "quiet": False, "fading": False}
                    end, reach = block + 1 + _WINDOWS[-1], 2 * _WINDOWS[raising.argmax()]
                    window = slice(end - min(reach, _WINDOWS[-1]), end)
                    onset = int(starts[window][self._likeliest_onset(sums[window])])
                    findings.append(SignalChange(self._signal, row, onset))
                continue
            quiet = calm[: max(state["raised_by"], 1) + 1, block].all()
            state["calm"] = 0 if over[:2, block].any() else state["calm"] + bool(quiet)
            state["fading"] = state["calm"] >= _CALM_BLOCKS / 3
            stopped = self._stopped(state, number, over[:, block], calm[:, block])
            if stopped or (state["calm"] >= _CALM_BLOCKS and calm[2, block]):
                state |= {"raised_by": None, "came_down": number}
                findings.append(SignalChange(self._signal, row, None, stopped))
        return findings

    def _stopped(self, state: State, number: int, over: Mask, calm: Mask) -> bool:
        """Whether a large change has just stopped, as of that block. Also sets `quiet`."""
        state |= {"loud_for": (state.get("loud_for", 0) + 1) * int(over[0]), "quiet": bool(calm[0])}
        if state["loud_for"] >= _ABRUPT_BLOCKS:
            state["loud_at"] = number
        loud_at, came_down = state.get("loud_at"), state["came_down"]
        relapsed = came_down is not None and (number - came_down) * _BLOCK < RELAPSE_ROWS
        just_loud = loud_at is not None and number - loud_at <= _ABRUPT_BLOCKS
        return just_loud and not relapsed and bool(calm[:2].all())

    def _test(self, sums: Ints, rarity: Floats) -> tuple[Mask, Mask]:
        """By window and new block: whether it is past its threshold, and whether it is calm."""
        totals = np.cumsum(sums, axis=0)
        # A normal deviate whose tail is at most the chance that one test is allowed.
        deviate = np.sqrt(2 * np.maximum(rarity + np.log(len(_WINDOWS) / _BLOCK) - 2, 1))
        floor, over, calm = self._floor, [], []
        for blocks in _WINDOWS:
            window = totals[_WINDOWS[-1] :] - totals[_WINDOWS[-1] - blocks : len(totals) - blocks]
            gap, count, shares = self._gap(window)
            # The variance of the window's mean, as a weighted sum of the topics' covariances.
            weights = shares / count[:, None] + shares**2 / np.maximum(self._sizes, 1)
            excess = (gap**2).sum(axis=1) - (expected := weights @ self._traces)
            spread = np.sqrt(2 * (weights @ self._products * weights).sum(axis=1)) + 1e-9
            freedom = np.maximum(2 * (expected / spread) ** 2 / _TAIL_CAUTION, 1)
            enough = count >= _LEAST_IN_A_WINDOW
            over.append(enough & (excess > floor + spread * _chi_square_tail(deviate, freedom)))
            calm.append(~enough | (excess < floor / 2 + 2 * spread))
        return np.array(over), np.array(calm)

    def _gap(self, sums: Ints) -> tuple[Floats, Floats, Floats]:
        """Each window's mean less that of its topics in the baseline, its size and its mix."""
        counts = sums[:, self._width :].astype(np.float64)
        count = np.maximum(counts.sum(axis=1), 1)
        shares = counts / count[:, None]
        means = sums[:, : self._width] / (FULL_LENGTH * count[:, None])
        return means - shares @ self._means, count, shares

    def _likeliest_onset(self, sums: Ints) -> int:
        gap, count, _ = self._gap(np.cumsum(sums[::-1], axis=0))
        return len(sums) - 1 - int((count * ((gap**2).sum(axis=1) - self._floor)).argmax())


def _parts(layout: bool) -> int | None:
    return LAYOUT_WIDTH if layout else None


def _freedom(errors: Floats) -> float:
    """In how many directions they vary, in effect."""
    products = errors.T @ errors
    return float(products.trace() ** 2 / ((products**2).sum() + 1e-9))


def _likeness(errors: Floats, sessions: Ints) -> float:
    """The correlation of a session's two turns, which adds as much to a sum's variance."""
    order = np.argsort(sessions, kind="stable")
    errors, sessions = errors[order], sessions[order]
    pairs = np.flatnonzero((sessions[1:] == sessions[:-1]) & (sessions[1:] != 0))
    first, second = errors[pairs], errors[pairs + 1]
    return max(float(2 * (first * second).sum() / ((first**2 + second**2).sum() + 1e-9)), 0)


def _collapsed(calls: Observations) -> Mask:
    """A collapse changes the style too, and must not first be announced as that."""
    return calls.columns["reasoning_ratio"] < -COLLAPSED


def _chi_square_tail(deviate: Floats, freedom: Floats) -> Floats:
    """The quantile in standard deviations above the mean, by Wilson and Hilferty's cube."""
    variance = 2 / (9 * freedom)
    return np.asarray(
        ((1 - variance + deviate * np.sqrt(variance)) ** 3 - 1) * np.sqrt(freedom / 2)
    )
