"""A damaged segment gives every record that is whole, and a true count of the others."""

import random
import re
from itertools import accumulate

import pytest

import oodguard
from oodguard._sdk import segments
from tests.sdk.support import spool_files

ask = oodguard.watch(app="support")(lambda question: "an answer")


def written(prompts):
    for prompt in prompts:
        ask(prompt)
    [path] = spool_files()
    return path, path.read_bytes()


def read(path, content):
    path.write_bytes(content)
    with segments.claim(path) as segment:
        records = segment.read()
    prompts = [each.body["prompt"] for each in records if each.kind == "trace"]
    return prompts, [each for each in records if each.kind == "drops"]


def total(drops):
    return sum(each.body["count"] for each in drops)


@pytest.mark.parametrize("noise", [False, True])
def test_wherever_the_damage_falls_the_count_is_exact(noise):
    rng = random.Random(0)
    prompts = [f'{n} ["call", ' + "word " * int(rng.lognormvariate(2, 1.5)) for n in range(200)]
    path, content = written(prompts)
    ends = list(accumulate(map(len, content.splitlines(keepends=True))))
    places = list(zip(prompts, [0, *ends], ends, strict=False))
    for _ in range(60):
        edges = [*rng.sample(ends[:-2], 3), *(end - 1 for end in rng.sample(ends[:-2], 2))]
        start, stop = sorted(rng.sample([0, *edges, *rng.sample(range(ends[-2]), 4)], 2))
        filling = b"\0" + rng.randbytes(stop - start) if noise else bytes(stop - start)
        filling = filling[: stop - start - 1] + b"\0"
        kept, drops = read(path, content[:start] + filling + content[stop:])
        assert kept == [prompt for prompt, a, b in places if b - 1 <= start or a >= stop]
        assert total(drops) == len(prompts) - len(kept)
        assert {each.app for each in drops} <= {"support"}


@pytest.mark.parametrize(("start", "stop"), [(10, 40), (20, 50), (0, 50)])
def test_with_no_numbered_line_after_it_the_count_is_estimated(start, stop):
    path, content = written(f"question {n}" for n in range(10, 60))
    lines = re.sub(rb',"place":"\d+"', b"", content).splitlines(keepends=True)
    lines[start:stop] = [bytes(len(line)) for line in lines[start:stop]]
    kept, drops = read(path, b"".join(lines))
    assert (len(kept), total(drops)) == (50 - (stop - start), stop - start)


def test_each_stretch_is_counted_under_an_id_that_stays_the_same():
    path, content = written(map(str, range(50)))
    lines = content.splitlines(keepends=True)
    for gone in (slice(5, 10), slice(30, 37)):
        lines[gone] = [bytes(len(line)) for line in lines[gone]]
    first, again = (read(path, b"".join(lines))[1] for _ in range(2))
    assert [each.body["count"] for each in first] == [5, 7]
    assert len({each.body["id"] for each in first + again}) == 2
