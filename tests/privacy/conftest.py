"""The words are hashed, since no test here turns on their meaning."""

import pytest

from oodguard._settings.privacy import PrivacySettings
from oodguard._usecases.workspace import Workspace
from tests.scoring import hashed


@pytest.fixture(autouse=True)
def hashed_words(monkeypatch):
    monkeypatch.setattr(Workspace, "embedder", hashed.HASHED)


def choose(workspace, **privacy):
    chosen = PrivacySettings(**privacy)
    workspace.settings = workspace.settings.model_copy(update={"privacy": chosen})


def files_holding(home, text):
    return [p.name for p in home.rglob("*") if p.is_file() and text.encode() in p.read_bytes()]
