"""A baseline as bytes: a zip of JSON and plain arrays, with no pickle in it.

`members.jsonl`, the `parts` that they share and `recipe.json` are what a baseline is, and every
later release reads them. The other documents only save work, and are passed over by a release that
measures differently.
"""

import io
import json
import re
import zipfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, fields
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from oodguard._core.batches import Pool, as_many_as_fit
from oodguard._core.parts import PartFile
from oodguard._core.vectors import Embedder
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.conformal.drawing import uniform
from oodguard._scoring.conformal.encoding import build, decode, encode
from oodguard._scoring.conformal.members import Members
from oodguard._scoring.conformal.refitting import Recipe, derive, sampled_down
from oodguard._scoring.conformal.topics import Topic
from oodguard._scoring.conformal.units import text_digest
from oodguard._scoring.prompts.templates import Templates
from oodguard._trace.errors import InputError
from oodguard._trace.records import Trace

FORMAT_VERSION = 2
"""Of the members and the recipe. Every released format must still be read."""
MEASUREMENT = 4
"""Raised once in any release that fits or scores differently. The release tests see to that."""

_FAILED_NOTE = re.compile(r"Left out [\d,]+ of ([\d,]+) traces:.{0,80}? ([\d,]+) failed")
_LARGEST = 500 * 2**20
"""Neither database can hand back a value that is much larger."""
_LARGEST_INFLATED = 4 * _LARGEST
# Deflate can reach about 1,000 to 1, which only a zip bomb or a small, uniform log comes near.
_MOST_INFLATION, _ALWAYS_INFLATED = 500, 64 * 2**20
# Of those limits. `forget` fits a baseline again, which may leave it a little larger.
_FULLEST = 0.9


def to_bytes(baseline: FittedBaseline) -> bytes:
    _check_size(zipfile.ZipFile(io.BytesIO(data := _written(baseline))), len(data))
    return data


def within_limits(
    baseline: FittedBaseline, embedder: Callable[[], Embedder]
) -> tuple[FittedBaseline, bytes]:
    """With its bytes. One that they could not hold is sampled down."""
    given = len(baseline.members)
    while True:
        data = _written(baseline)
        fullness = _fullness(zipfile.ZipFile(io.BytesIO(data)), len(data))
        if fullness <= _FULLEST:
            return baseline, data
        del data
        # Aiming lower, since a part of it does not shrink with the members.
        kept = uniform(baseline.members, int(len(baseline.members) * _FULLEST**2 / fullness))
        note = (
            f"It was too large to store: kept a random {len(kept):,} of {given:,} traces, a "
            "session at a time."
        )
        baseline = sampled_down(Recipe.of(baseline), kept, [note], embedder)


def _written(baseline: FittedBaseline) -> bytes:
    arrays: dict[int, tuple[int, NDArray[Any]]] = {}

    def number_of(array: NDArray[Any]) -> int:
        return arrays.setdefault(id(array), (len(arrays), array))[0]

    recipe = Recipe.of(baseline)
    documents = {
        "version": FORMAT_VERSION,
        "recipe.json": {
            "measurement": MEASUREMENT,
            "embedder_name": recipe.embedder_name,
            "fingerprint": recipe.fingerprint,
            "flag_rate": recipe.flag_rate,
            "failure_rate": recipe.failure_rate,
            "screened": recipe.screened,
            "notes": recipe.notes,
            "topics": [asdict(topic) for topic in recipe.topics],
            "topic_centers": number_of(recipe.topic_centers),
            "texts": recipe.texts,
            "vectors": [*map(number_of, recipe.vectors)],
        },
        "derived.json": {
            each.name: encode(getattr(baseline, each.name), number_of)
            for each in fields(baseline)
            if each.name != "members"
        },
        "usual.json": encode(baseline.usual, number_of),
        "excerpts.json": baseline.excerpts,
    }
    buffer, shared = io.BytesIO(), io.BytesIO()
    parts = PartFile(shared)
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, document in documents.items():
            with archive.open(name, "w") as file:
                file.write(json.dumps(document).encode())
        with archive.open("members.jsonl", "w", force_zip64=True) as file:
            for member in baseline.members:
                file.write(parts.line_of(member) + b"\n")
        # Not `writestr`, which stamps the time, so that the same baseline gives the same bytes.
        with archive.open("parts", "w", force_zip64=True) as file:
            file.write(shared.getvalue())
        for number, array in arrays.values():
            # Stored as they are: vectors hardly compress, and inflating them would slow loading.
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as file:
                _save(file, array)
    return buffer.getvalue()


def from_bytes(data: bytes, embedder: Callable[[], Embedder] | None = None) -> FittedBaseline:
    """Without `embedder`, a baseline that would have to be fitted again is refused."""
    archive = Archive(data)
    if fitted := archive.fitted():
        with _refusing_damage():  # Now, and not when a member is first needed.
            archive.members.check()
        return fitted
    if not embedder:
        raise InputError("This baseline is from another release, and must be fitted again.")
    return derive(archive.recipe(), embedder)


class Archive:
    """The bytes of a baseline, of this release or any other whose format is known."""

    def __init__(self, data: bytes) -> None:
        self._arrays: dict[int, NDArray[Any]] = {}
        with _refusing_damage():
            self._zip = zipfile.ZipFile(io.BytesIO(data))
            _check_size(self._zip, len(data))
            self._format = int(_read(self._zip, "version"))
            if self._format > FORMAT_VERSION:
                raise InputError(
                    f"This baseline has format {self._format}, and this release reads up to "
                    f"{FORMAT_VERSION}. Upgrade oodguard."
                )
            self.members = Members(self._zip, data)
            self._stated = self._json("model.json" if self._format == 1 else "recipe.json")
            self.measurement = int(self._stated.get("measurement", 1))

    def fitted(self) -> FittedBaseline | None:
        """None if it has to be derived again."""
        if self.measurement != MEASUREMENT:
            return None
        try:
            derived = self._json("derived.json")
            items = {name: decode(value, self._array) for name, value in derived.items()}
            fitted: FittedBaseline = build(FittedBaseline, items | {"members": self.members})
            # Seeds the cached properties, which a changed copy of the baseline works out anew.
            vars(fitted)["excerpts"] = [*map(tuple, self._json("excerpts.json"))]
            vars(fitted)["usual"] = decode(self._json("usual.json"), self._array)
        except Exception:  # A class has moved or changed, or the bytes have. Nothing is lost.
            return None
        return fitted

    def recipe(self) -> Recipe:
        with _refusing_damage():
            members: Sequence[Trace] = as_many_as_fit(self.members, Pool.add)
            if len(members) < len(self.members):  # They are then parsed at each reading.
                members = self.members
                deque(members, maxlen=0)  # Any damage shows now.
            stated = self._from_format_1(members) if self._format == 1 else self._stated
            recipe = Recipe(
                members=members,
                embedder_name=str(stated["embedder_name"]),
                fingerprint=str(stated["fingerprint"]),
                flag_rate=float(stated["flag_rate"]),
                failure_rate=float(stated["failure_rate"]),
                screened=bool(stated["screened"]),
                notes=tuple(map(str, stated["notes"])),
                topics=tuple(
                    Topic(each["index"], (*each["keywords"],), each["share"], (*each["examples"],))
                    for each in stated["topics"]
                ),
                topic_centers=self._array(stated["topic_centers"]),
                texts=[*map(str, stated["texts"])],
                vectors=tuple(map(self._array, stated["vectors"])),
            )
            topics, width = recipe.topic_centers.shape
            if (
                topics != len(recipe.topics)
                or sum(map(len, recipe.vectors)) != len(recipe.texts)
                or any(part.shape[1:] != (width,) for part in recipe.vectors)
            ):
                raise ValueError("its parts do not match")
        return recipe

    def _from_format_1(self, members: Sequence[Trace]) -> dict[str, Any]:
        """Picks the recipe out of the fitted model, which is all that the first format held."""
        model = {name: _untagged(value) for name, value in self._stated.items()}
        shared = frozenset(model["templates"]["shared"])
        templates = Templates(**model["templates"] | {"shared": shared})
        rows = (*self._array(model["fit_rows"]), *self._array(model["calibration_rows"]))
        digests = [text_digest(templates.split(member.prompt).core) for member in members]
        return model | {
            "flag_rate": model["threshold"]["flag_rate"],
            "failure_rate": _noted_failure_rate(model["notes"]),
            "screened": model["screen"] is not None,
            "texts": [digests[row] for row in rows],
            "vectors": [model["index"]["vectors"], model["calibration_vectors"]],
        }

    def _json(self, name: str) -> Any:
        return json.loads(_read(self._zip, name))

    def _array(self, number: int) -> NDArray[Any]:
        """Read once, however often it is named."""
        if number not in self._arrays:
            array = np.load(io.BytesIO(_read(self._zip, f"{number}.npy")), allow_pickle=False)
            self._arrays[number] = array.astype(np.float32) if array.dtype == np.float16 else array
        return self._arrays[number]


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # zipfile, json and numpy each have many ways to say so.
        raise InputError(
            "This is not an oodguard baseline, or it is damaged. Fit the baseline again."
        ) from error


def _noted_failure_rate(notes: Sequence[str]) -> float:
    """The first format told of failed calls in words only.

    >>> _noted_failure_rate(["Left out 1,500 of 5,000 traces: 1,000 aborted, 500 failed."])
    0.1
    """
    for note in notes:
        if found := _FAILED_NOTE.match(note):
            given, failed = (int(count.replace(",", "")) for count in found.groups())
            return failed / given
    return 0.0


def _untagged(value: Any) -> Any:
    """What was encoded as plain lists and dicts, with each array as its number."""
    if not isinstance(value, list):
        return value
    _, content = value
    if isinstance(content, dict):
        return {key: _untagged(item) for key, item in content.items()}
    return [*map(_untagged, content)] if isinstance(content, list) else content


def _save(file: IO[bytes], array: NDArray[Any]) -> None:
    """Vectors on the grid are halved, since float16 holds them exactly. A part at a time."""
    parts = np.array_split(array, len(array) // 4_096 + 1) if array.dtype == np.float32 else []
    with np.errstate(over="ignore"):
        exact = parts and all((part.astype("<f2") == part).all() for part in parts)
    if not exact:
        np.save(file, array, allow_pickle=False)
        return
    header = {"descr": "<f2", "fortran_order": False, "shape": array.shape}
    np.lib.format.write_array_header_1_0(file, header)
    for part in parts:
        file.write(part.astype("<f2").tobytes())


def _check_size(archive: zipfile.ZipFile, packed: int) -> None:
    if _fullness(archive, packed) > 1:
        inflated, allowed = _inflation(archive, packed)
        raise InputError(
            f"This baseline takes {packed >> 20:,} MiB and inflates to {inflated >> 20:,}. The "
            f"limits are {_LARGEST >> 20:,} and {allowed >> 20:,}. Fit it again."
        )


def _fullness(archive: zipfile.ZipFile, packed: int) -> float:
    inflated, allowed = _inflation(archive, packed)
    return max(packed / _LARGEST, inflated / allowed)


def _inflation(archive: zipfile.ZipFile, packed: int) -> tuple[int, int]:
    """The bytes that it inflates to, and the most that it may."""
    allowed = min(_LARGEST_INFLATED, max(_ALWAYS_INFLATED, _MOST_INFLATION * packed))
    return sum(entry.file_size for entry in archive.infolist()), allowed


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    """No more than the size that it states, which zipfile holds to only for these methods."""
    entry = archive.getinfo(name)
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile
    with archive.open(entry) as file:
        return file.read(entry.file_size)
