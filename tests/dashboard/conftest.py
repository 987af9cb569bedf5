import shutil

import pytest

from oodguard._admin import accounts
from oodguard._core.settings.settings import Settings
from oodguard._wiring import workspace_for
from tests.dashboard.site import populate

REAL_COST = accounts._COST


@pytest.fixture(autouse=True)
def quick_hashes(monkeypatch):
    monkeypatch.setattr(accounts, "_COST", (2**4, 8, 1))


@pytest.fixture(scope="session")
def site_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with workspace_for(Settings(home=folder)) as workspace:
        populate(workspace)
    return folder


@pytest.fixture
def site(site_folder, home, request):
    """A workspace on a copy of the site."""
    shutil.copytree(site_folder, home)
    return request.getfixturevalue("workspace")
