import shutil

import pytest

from tests import traffic
from tests.promises.tour import Tour, enter, run_json


@pytest.fixture(scope="session")
def tour(tmp_path_factory):
    return Tour(tmp_path_factory.mktemp("tour")).take()


@pytest.fixture(scope="session")
def _fitted_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    with pytest.MonkeyPatch.context() as patch:
        enter(folder, patch)
        log = traffic.write_log(folder / "usual.jsonl", traffic.usual(400, seed=99))
        run_json("baseline", "fit", str(log))
    return folder / "home"


@pytest.fixture
def fitted_home(_fitted_folder, home):
    """The test's data folder, with a baseline of `traffic.usual`."""
    return shutil.copytree(_fitted_folder, home)
