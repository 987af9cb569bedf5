import io
import json
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from oodguard import Trace
from oodguard._scoring.conformal.archive import from_bytes, to_bytes
from oodguard._scoring.conformal.encoding import decode, encode
from oodguard._trace.errors import InputError
from tests.scoring import hashed
from tests.traffic import ODD, usual


def with_entry(data, name, content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(buffer, "w") as new:
        for each in old.namelist():
            new.writestr(each, content if each == name else old.read(each))
    return buffer.getvalue()


def entry(data, name):
    return json.loads(zipfile.ZipFile(io.BytesIO(data)).read(name))


def outdated(data, measurement=1):
    """As a release that measures differently would have stored it."""
    recipe = entry(data, "recipe.json") | {"measurement": measurement}
    return with_entry(data, "recipe.json", json.dumps(recipe))


def no_model():
    raise AssertionError("the stored vectors should do")


def test_a_loaded_baseline_is_the_same_baseline(baseline, embedder):
    loaded = from_bytes(to_bytes(baseline))
    traces = [*usual(10, seed=3), Trace(prompt=ODD)]
    before, after = (each.assess(traces, embedder) for each in (baseline, loaded))
    assert [(s.assessment, s.features) for s in after] == [
        (s.assessment, s.features) for s in before
    ]
    assert list(loaded.members) == list(baseline.members)
    assert (loaded.topics, loaded.notes) == (baseline.topics, baseline.notes)
    assert loaded.oddest(1)[0].assessment == baseline.oddest(1)[0].assessment


def test_the_same_traces_give_the_same_bytes():
    traces = [*usual(60), Trace(prompt="lone \ud800 half\nand a line")]
    first, second = (to_bytes(hashed.fit(traces)) for _ in range(2))
    assert first == second
    assert from_bytes(first).members[-1].prompt == traces[-1].prompt


def test_damage_and_pickles_are_refused(baseline):
    data, pickled = to_bytes(baseline), io.BytesIO()
    np.save(pickled, np.array([{}], dtype=object), allow_pickle=True)
    for bad in (
        b"",
        data[: len(data) // 2],
        data[: (at := data.index(b"members.jsonl") + 200)] + b"junk" + data[at + 4 :],
        with_entry(data, "1.npy", pickled.getvalue()),
        with_entry(data, "1.npy", pickled.getvalue().replace(b"}", b"(", 1)),
        with_entry(data, "recipe.json", "[]"),
        with_entry(outdated(data), "members.jsonl", "{"),
    ):
        with pytest.raises(InputError, match="damaged"):
            from_bytes(bad, no_model)


def _without_a_field(derived):
    return derived | {"threshold": [derived["threshold"][0], {"p_value": 0.5}]}


@pytest.mark.parametrize(
    "change",
    [
        lambda derived: {name: derived[name] for name in derived if name != "screen"},
        lambda derived: derived | {"threshold": ["calibration.Renamed", derived["threshold"][1]]},
        lambda derived: derived | {"threshold": ["baseline.Trace", {"prompt": "of elsewhere"}]},
        _without_a_field,
        lambda derived: "junk",
    ],
)
def test_what_is_derived_is_derived_again_if_it_cannot_be_read(change):
    data = to_bytes(hashed.fit(usual(60), flag_rate=0.1))
    changed = json.dumps(change(entry(data, "derived.json")))
    assert to_bytes(from_bytes(with_entry(data, "derived.json", changed), no_model)) == data


def test_another_measurement_is_fitted_again_and_keeps_its_topics_and_notes():
    old = replace(hashed.fit(usual(300), seed=5, flag_rate=0.05), notes=("Left out 2 calls.",))
    new = from_bytes(outdated(to_bytes(old)), lambda: hashed.HASHED)
    assert new.threshold == hashed.fit(usual(300), flag_rate=0.05).threshold
    assert list(new.fit_rows) != list(old.fit_rows)
    assert (list(new.members), new.notes, new.topics) == (list(old.members), old.notes, old.topics)
    before, after = (each.assess(usual(50, seed=1), hashed.HASHED) for each in (old, new))
    assert [each.topic for each in after] == [each.topic for each in before]


def test_any_plain_value_is_encoded_exactly():
    arrays = []
    value = {(1, "a"): frozenset({(2, 3)}), "n": [np.int64(4), np.float32(0.5), {5}, None]}
    encoded = json.dumps(encode(value, arrays.append))
    assert decode(json.loads(encoded), arrays.__getitem__) == value


def test_an_array_that_is_off_the_grid_is_not_rounded(baseline):
    exact = np.float32([1e-9, 1 / 3, 1e9])
    assert (from_bytes(to_bytes(replace(baseline, unusualness=exact))).unusualness == exact).all()


def test_a_newer_format_asks_for_an_upgrade(baseline):
    with pytest.raises(InputError, match="Upgrade oodguard"):
        from_bytes(with_entry(to_bytes(baseline), "version", "999"))


def test_loading_imports_neither_scikit_learn_nor_scipy(baseline):
    script = (
        "import sys; from oodguard._scoring.conformal.archive import from_bytes;"
        "from_bytes(sys.stdin.buffer.read()).oddest(1);"
        "print(sorted({'sklearn', 'scipy'} & set(sys.modules)))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], input=to_bytes(baseline))
    assert printed.strip() == b"[]"
