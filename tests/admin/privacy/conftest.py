"""The words are hashed, since no test here turns on their meaning."""

import io
import zipfile

import pytest

from oodguard._admin.store.catalog import all_tables
from oodguard._core.settings.ingest import PrivacySettings
from oodguard._core.workspace import Workspace
from tests.scoring import hashed


@pytest.fixture(autouse=True)
def hashed_words(monkeypatch):
    monkeypatch.setattr(Workspace, "embedder", hashed.HASHED)


def choose(workspace, **privacy):
    chosen = PrivacySettings(**privacy)
    workspace.settings = workspace.settings.model_copy(update={"privacy": chosen})


def rows_holding(workspace, text):
    """The tables in which the text stands, even inside a baseline's archive."""
    with workspace.database.read() as connection:
        return {
            table.name
            for table in all_tables().sorted_tables
            for row in connection.execute(table.select())
            if any(text.encode() in _unpacked(value) for value in row)
        }


def _unpacked(value):
    if isinstance(value, bytes) and zipfile.is_zipfile(io.BytesIO(value)):
        with zipfile.ZipFile(io.BytesIO(value)) as archive:
            return b"".join(map(archive.read, archive.namelist()))
    return value if isinstance(value, bytes) else str(value).encode()


def files_holding(home, text):
    return [p.name for p in home.rglob("*") if p.is_file() and text.encode() in p.read_bytes()]
