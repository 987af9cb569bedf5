"""The whole schema, for work that must reach every table."""

import importlib
from pathlib import Path

import sqlalchemy as sa

from oodguard._core.store.schema import metadata


def all_tables() -> sa.MetaData:
    root = Path(__file__).parents[2]
    for path in [*root.rglob("store.py"), *root.rglob("store/[!_]*.py")]:
        importlib.import_module(".".join(path.relative_to(root.parent).with_suffix("").parts))
    return metadata
