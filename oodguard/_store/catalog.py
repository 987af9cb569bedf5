"""The whole schema, for work that must reach every table."""

import importlib
import pkgutil

import sqlalchemy as sa

from oodguard import _store
from oodguard._store.schema import metadata


def all_tables() -> sa.MetaData:
    for module in pkgutil.iter_modules(_store.__path__, f"{_store.__name__}."):
        importlib.import_module(module.name)
    return metadata
