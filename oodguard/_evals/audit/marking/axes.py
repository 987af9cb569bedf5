"""How the questions are grouped along each axis."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import fmean, median_low
from typing import Literal, TypeVar

import numpy as np

from oodguard._evals.audit.marking.slices import Group, Indexes, Sheet

Axis = Literal["task", "length", "format", "noise", "alignment", "style"]
Key = TypeVar("Key", str, int, float)

# Each slice widens the others' corrected intervals, and a tag with more values is likely an id.
_MOST_TASKS = 40
# Up to this many distinct lengths are a slice each. More are cut into bands of equal size.
_MOST_LENGTHS = 8
# At the default 400 rows, each band then has 80, for an interval of about ten points each way.
_LENGTH_BANDS = 5
# The first is the default flag rate, so that its band holds what would be flagged.
_ALIGNMENT_EDGES = (0.01, 0.1, 0.5)
_ALIGNMENT_LABELS = ("under 0.01", "0.01 to 0.1", "0.1 to 0.5", "over 0.5")


@dataclass(frozen=True, slots=True)
class Survey:
    """What a baseline fitted to the dataset says of each prompt, keyed by the prompt's text."""

    alignment: Mapping[str, float] = field(default_factory=dict)
    """From 0 to 1: the share of the data's prompts whose form is at least as odd."""
    topics: Mapping[str, str] = field(default_factory=dict)
    """Used as tasks where the data names none."""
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


def _split(indexes: Indexes, key: Callable[[int], Key | None]) -> dict[Key, list[int]]:
    """Groups the indexes by key, in the order of the keys. Those whose key is None are dropped."""
    groups = defaultdict(list)
    for index in indexes:
        if (value := key(index)) is not None:
            groups[value].append(index)
    return dict(sorted(groups.items()))


def _tasks(sheet: Sheet, survey: Survey) -> list[Group]:
    """The least accurate first."""
    rows = {index: sheet.questions[index].row for index in sheet.unchanged}
    tasks = {index: row.task or survey.topics.get(row.trace.prompt) for index, row in rows.items()}
    largest = dict(Counter(tasks.values()).most_common(_MOST_TASKS))
    groups = _split(sheet.unchanged, lambda p: tasks[p] if tasks[p] in largest else "(other tasks)")

    def accuracy(task: str) -> float:
        return found.value if (found := sheet.accuracy(0, groups[task])) else 1

    return [Group(task, groups[task]) for task in sorted(groups, key=accuracy)]


def _lengths(sheet: Sheet) -> list[Group]:
    """A group for each length or, where there are many, for each fifth of the rows."""
    lengths = {p: n for p in sheet.unchanged if (n := sheet.questions[p].row.length) is not None}
    edges = np.unique([*lengths.values()])
    if len(edges) > _MOST_LENGTHS:
        shares = np.arange(1, _LENGTH_BANDS) / _LENGTH_BANDS
        edges = np.quantile([*lengths.values()], shares, method="lower")

    def band(indexes: Indexes) -> Group:
        among = [lengths[index] for index in indexes]
        ends = dict.fromkeys(f"{end:g}" for end in (min(among), max(among)))
        return Group(" to ".join(ends), indexes, median_low(among))

    bands = _split([*lengths], lambda index: int(np.searchsorted(edges, lengths[index])))
    return [*map(band, bands.values())]


def _formats(sheet: Sheet) -> list[Group]:
    def kind(index: int) -> str | None:
        change = sheet.questions[index].change
        return change.kind if change else None

    return [
        Group(f"{name} noise" if family == "noise" else name, indexes)
        for family in ("form", "noise")
        for name, indexes in _split(sheet.changed(family), kind).items()
    ]


def _with_originals(sheet: Sheet, copies: Indexes) -> list[int]:
    """The changed copies, and the unchanged questions that they were made from."""
    rows = {sheet.questions[index].row.digest for index in copies}
    return [index for index in sheet.unchanged if sheet.questions[index].row.digest in rows] + [
        *copies
    ]


def _noise(sheet: Sheet) -> list[Group]:
    def rate(index: int) -> float:
        change = sheet.questions[index].change
        return change.rate if change else 0.0

    groups = _split(_with_originals(sheet, sheet.changed("noise")), rate)
    return [Group(f"{share * 100:g}%", indexes, share) for share, indexes in groups.items()]


def _alignments(sheet: Sheet, survey: Survey) -> list[Group]:
    indexes = _with_originals(sheet, sheet.where(lambda question: question.change))
    prompts = {index: sheet.questions[index].prompt for index in indexes}
    known = {p: survey.alignment[text] for p, text in prompts.items() if text in survey.alignment}
    bands = _split([*known], lambda index: int(np.searchsorted(_ALIGNMENT_EDGES, known[index])))
    return [
        Group(_ALIGNMENT_LABELS[band], among, fmean(known[index] for index in among))
        for band, among in bands.items()
    ]


def _styles(sheet: Sheet) -> list[Group]:
    return [
        Group(style.name, sheet.where(lambda question: not question.change, style))
        for style in dict.fromkeys(question.style for question in sheet.questions)
    ]
