"""A program written against a release keeps working in every later one."""

import pytest

from tests.promises.surface import commands, pinned, surface

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("tour")]

# Each takes minutes or needs a second database. Their own tests hold them to their keys.
NOT_TOURED = {"oodguard demo", "oodguard lab", "oodguard database move"}


@pytest.fixture(scope="module")
def today(tour):
    return surface(tour)


def test_nothing_public_has_gone_or_changed(today):
    assert sorted(pinned() - today) == []


def test_nothing_becomes_public_by_accident(today):
    assert sorted(today - pinned()) == [], "if it is meant for good, run `make surface`"


def test_the_tour_sees_every_command_that_prints_json(tour):
    with_json = {
        name
        for name, command in commands()
        if any("--json" in each.opts for each in command.params)
    }
    assert with_json - tour.shapes.keys() == NOT_TOURED
