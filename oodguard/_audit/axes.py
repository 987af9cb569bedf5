"""How the questions are grouped along each axis."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import fmean, median_low
from typing import Literal, TypeVar

import numpy as np

from oodguard._audit.slices import Group, Places, Sheet

Axis = Literal["task", "length", "format", "noise", "alignment", "style"]
Key = TypeVar("Key", str, int, float)

_MOST_TASKS = 40
_MOST_LENGTHS = 8
_LENGTH_BANDS = 5
_ALIGNMENT_EDGES = (0.01, 0.1, 0.5)
_ALIGNMENT_LABELS = ("under 0.01", "0.01 to 0.1", "0.1 to 0.5", "over 0.5")


@dataclass(frozen=True, slots=True)
class Survey:
    """What the scorer says of the prompts, each by its text."""

    alignment: Mapping[str, float] = field(default_factory=dict)
    """From 0 to 1: the share of the data's prompts whose form is at least as odd."""
    topics: Mapping[str, str] = field(default_factory=dict)
    """They stand in for tasks where the data names none."""
    notes: tuple[str, ...] = ()


def groups_of(sheet: Sheet, survey: Survey) -> dict[Axis, list[Group]]:
    """An axis on which nothing varies has no groups."""
    along: dict[Axis, list[Group]] = {
        "task": _tasks(sheet, survey),
        "length": _lengths(sheet),
        "noise": _noise(sheet),
        "alignment": _alignments(sheet, survey),
        "style": _styles(sheet),
    }
    varied = {axis: groups if len(groups) > 1 else [] for axis, groups in along.items()}
    return varied | {"format": _formats(sheet)}


def _split(places: Places, key: Callable[[int], Key | None]) -> dict[Key, list[int]]:
    """In the order of the keys. A place with none is left out."""
    groups = defaultdict(list)
    for place in places:
        if (value := key(place)) is not None:
            groups[value].append(place)
    return dict(sorted(groups.items()))


def _tasks(sheet: Sheet, survey: Survey) -> list[Group]:
    rows = {place: sheet.questions[place].row for place in sheet.plain}
    tasks = {place: row.task or survey.topics.get(row.trace.prompt) for place, row in rows.items()}
    largest = dict(Counter(tasks.values()).most_common(_MOST_TASKS))
    groups = _split(sheet.plain, lambda p: tasks[p] if tasks[p] in largest else "(other tasks)")

    def accuracy(task: str) -> float:
        return found.value if (found := sheet.accuracy(0, groups[task])) else 1

    return [Group(task, groups[task]) for task in sorted(groups, key=accuracy)]


def _lengths(sheet: Sheet) -> list[Group]:
    lengths = {p: n for p in sheet.plain if (n := sheet.questions[p].row.length) is not None}
    edges = np.unique([*lengths.values()])
    if len(edges) > _MOST_LENGTHS:
        shares = np.arange(1, _LENGTH_BANDS) / _LENGTH_BANDS
        edges = np.quantile([*lengths.values()], shares, method="lower")

    def band(places: Places) -> Group:
        among = [lengths[place] for place in places]
        ends = dict.fromkeys(f"{end:g}" for end in (min(among), max(among)))
        return Group(" to ".join(ends), places, median_low(among))

    bands = _split([*lengths], lambda place: int(np.searchsorted(edges, lengths[place])))
    return [*map(band, bands.values())]


def _formats(sheet: Sheet) -> list[Group]:
    def kind(place: int) -> str | None:
        change = sheet.questions[place].change
        return change.kind if change else None

    return [
        Group(f"{name} noise" if family == "noise" else name, places)
        for family in ("form", "noise")
        for name, places in _split(sheet.changed(family), kind).items()
    ]


def _with_originals(sheet: Sheet, copies: Places) -> list[int]:
    rows = {sheet.questions[place].row.digest for place in copies}
    return [place for place in sheet.plain if sheet.questions[place].row.digest in rows] + [*copies]


def _noise(sheet: Sheet) -> list[Group]:
    def rate(place: int) -> float:
        change = sheet.questions[place].change
        return change.rate if change else 0.0

    groups = _split(_with_originals(sheet, sheet.changed("noise")), rate)
    return [Group(f"{share * 100:g}%", places, share) for share, places in groups.items()]


def _alignments(sheet: Sheet, survey: Survey) -> list[Group]:
    places = _with_originals(sheet, sheet.where(lambda question: question.change))
    prompts = {place: sheet.questions[place].prompt for place in places}
    known = {p: survey.alignment[text] for p, text in prompts.items() if text in survey.alignment}
    bands = _split([*known], lambda place: int(np.searchsorted(_ALIGNMENT_EDGES, known[place])))
    return [
        Group(_ALIGNMENT_LABELS[band], among, fmean(known[place] for place in among))
        for band, among in bands.items()
    ]


def _styles(sheet: Sheet) -> list[Group]:
    return [
        Group(style.name, sheet.where(lambda question: not question.change, style))
        for style in dict.fromkeys(question.style for question in sheet.questions)
    ]
