"""Gathers the monitors' findings, so that one change is one incident."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Self

from oodguard._drift.monitors.base import SignalChange, State
from oodguard._drift.monitors.registry import CHANGED_INPUTS, entry_of, symptom_of
from oodguard._incidents.incident import HARM, PRECEDENCE, Kind, Severity, precedence

# In rows: onsets this close are one, and a signal that rises this fast has a sharp onset.
_SAME_ONSET = 150
_SUDDEN = 40


@dataclass(frozen=True, slots=True, kw_only=True)
class Episode:
    """An incident as the engine knows it: in rows, with no text and no clock."""

    number: int
    kind: Kind
    severity: Severity
    row: int
    onset_row: int
    lead: str
    """The signal that gave it its kind."""
    signals: dict[str, int]
    """Every signal that has seen it, in order, each with the onset that it found."""
    up: tuple[str, ...]
    """Those that keep it open."""
    kinds: tuple[Kind, ...]
    """Of the signals that have kept it open."""
    harm_row: int = 0
    """Where the newest harm joined it."""
    resolved_row: int | None = None

    @property
    def lead_onset(self) -> int:
        """A harm that joins later may take the lead, and is counted from its own beginning."""
        return self.signals[self.lead] if self.harm_row else self.onset_row

    @property
    def families(self) -> set[str]:
        return {family(kind) for kind in self.kinds}

    def as_seen_by(self, finding: SignalChange) -> Self:
        """As it would be if no other signal had seen it."""
        onset = finding.onset_row or self.onset_row
        alone = replace(self, lead=finding.signal, signals={finding.signal: onset})
        return replace(alone, kind=kind_of(finding), row=finding.row, onset_row=onset)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        lists: State = {name: tuple(data[name]) for name in ("up", "kinds")}
        lists["signals"] = dict(data["signals"])
        return cls(**data | lists)

    def to_dict(self) -> State:
        # As pairs, since JSON does not promise to keep the order of keys.
        return asdict(self) | {"signals": [*map(list, self.signals.items())]}


@dataclass(frozen=True, slots=True)
class Change:
    event: Literal["opened", "raised", "joined", "resolved"]
    """`raised` is a graver kind or severity, or a new harm; `joined` only one more signal."""
    row: int
    episode: Episode
    new_harm: SignalChange | None = None
    """A harm that those who know of the episode have not been told of."""


def kind_of(finding: SignalChange) -> Kind:
    return symptom_of(finding.signal).kind


def family(kind: Kind) -> str:
    """Kinds of one family may be signs of the same change. Failing calls have their own causes."""
    return "harm" if kind in {*HARM, "model_swap"} - {"call_failures"} else kind


def _apart(kind: Kind) -> Kind | None:
    """Failing calls and a measure's ticket may outlast a change, and must not keep it open."""
    return kind if kind == "call_failures" or kind not in PRECEDENCE else None


def _may_join(kind: Kind, episode: Episode) -> bool:
    """Another model has its own speed and price, which go when it does."""
    comes_with_a_swap = "model_swap" in episode.kinds and kind != "call_failures"
    return comes_with_a_swap or _apart(kind) == _apart(episode.kind)


class Episodes:
    def __init__(self, state: State, *, provisional: bool) -> None:
        self._provisional = provisional
        self._count: int = state.get("count", 0)
        self.open = {each["number"]: Episode.from_dict(each) for each in state.get("open", ())}

    def state(self) -> State:
        return {"count": self._count, "open": [each.to_dict() for each in self.open.values()]}

    def take(self, finding: SignalChange) -> list[Change]:
        if finding.onset_row is None:
            return self._come_down(finding)
        onset, entry = finding.onset_row, entry_of(finding.signal)
        inputs = [each for each in self.open.values() if "input_drift" in each.families]
        if entry.cohort in CHANGED_INPUTS or (entry.faint and inputs):
            if not inputs:
                return []
            if not _is_later_change(finding, onset, inputs[-1]):
                return self._explain(inputs[-1], finding, onset)
        if related := self._episode_for(finding, onset):
            return self._join(related, finding, onset)
        self._count += 1
        self.open[self._count] = episode = Episode(
            number=self._count,
            kind=kind_of(finding),
            severity=self._severity(finding),
            row=finding.row,
            onset_row=onset,
            lead=finding.signal,
            signals={finding.signal: onset},
            up=(finding.signal,),
            kinds=(kind_of(finding),),
        )
        return [Change("opened", finding.row, episode)]

    def end(self, episode: Episode, row: int) -> Change:
        del self.open[episode.number]
        return Change("resolved", row, replace(episode, up=(), resolved_row=row))

    def _severity(self, finding: SignalChange) -> Severity:
        """A provisional baseline has not seen a whole week, so what drifts from it may be usual."""
        entry = entry_of(finding.signal)
        sure = entry.outright or not (self._provisional or entry.faint)
        return "page" if kind_of(finding) in HARM and sure else "ticket"

    def _episode_for(self, finding: SignalChange, onset: int) -> Episode | None:
        """The newest open episode that began with it, or else that it may be a late sign of."""
        if own := [each for each in self.open.values() if finding.signal in each.up]:
            return own[0]
        newest_first = [each for each in self.open.values() if _may_join(kind_of(finding), each)]
        newest_first.reverse()
        slack = _SAME_ONSET + (finding.row - onset)
        together = [each for each in newest_first if abs(onset - each.onset_row) <= slack]
        related = [
            each
            for each in newest_first
            if family(kind_of(finding)) in each.families
            and not _is_later_change(finding, onset, each)
        ]
        return next(iter([e for e in together if e in related] + together + related), None)

    def _join(self, episode: Episode, finding: SignalChange, onset: int) -> list[Change]:
        joined = replace(
            episode,
            kind=min(episode.kind, kind_of(finding), key=precedence),
            severity="page" if episode.severity == "page" else self._severity(finding),
            signals=_with_onset(episode, finding, onset),
            up=tuple(dict.fromkeys((*episode.up, finding.signal))),
            kinds=tuple(dict.fromkeys((*episode.kinds, kind_of(finding)))),
        )
        return self._replace(episode, joined, finding, _is_new_harm(finding, onset, episode))

    def _explain(self, episode: Episode, finding: SignalChange, onset: int) -> list[Change]:
        """Harm that came with changed inputs neither pages nor keeps the episode open."""
        kind = kind_of(finding) if kind_of(finding) == "reasoning_collapse" else episode.kind
        told = replace(episode, kind=kind, signals=_with_onset(episode, finding, onset))
        return self._replace(episode, told, finding, new_harm=False)

    def _replace(
        self, old: Episode, new: Episode, finding: SignalChange, new_harm: bool
    ) -> list[Change]:
        row, graver = finding.row, new.kind != old.kind
        new = replace(new, harm_row=row) if new_harm else new
        self.open[new.number] = new = replace(new, lead=finding.signal) if graver else new
        if graver or new.severity != old.severity or new_harm:
            return [Change("raised", row, new, finding if new_harm else None)]
        return [Change("joined", row, new)] if new.signals != old.signals else []

    def _come_down(self, finding: SignalChange) -> list[Change]:
        for episode in self.open.values():
            if episode.up == (finding.signal,):
                return [self.end(episode, finding.row)]
            up = tuple(signal for signal in episode.up if signal != finding.signal)
            self.open[episode.number] = replace(episode, up=up)
        return []


def _is_new_harm(finding: SignalChange, onset: int, episode: Episode) -> bool:
    """Most harm also changes the length and style of replies, and that is nothing new."""
    if kind_of(finding) == "model_swap":
        return True
    entry = entry_of(finding.signal)
    if kind_of(finding) not in HARM or finding.signal in episode.signals or entry.faint:
        return False
    if entry.outright:
        return onset > episode.row or finding.row - episode.row > _SUDDEN
    return onset > max(episode.row, episode.harm_row) and kind_of(finding) not in episode.kinds


def _is_later_change(finding: SignalChange, onset: int, episode: Episode) -> bool:
    """Whether it began sharply, well after the episode opened, and so has another cause."""
    sharp = finding.row - onset <= _SUDDEN or kind_of(finding) == "model_swap"
    return sharp and onset > episode.row + _SAME_ONSET


def _with_onset(episode: Episode, finding: SignalChange, onset: int) -> dict[str, int]:
    return episode.signals | {finding.signal: episode.signals.get(finding.signal, onset)}
