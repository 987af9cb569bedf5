"""Python's garbage collector, in the processes that are oodguard's own."""

import gc

# New objects between collections. At the default of 700, each batch is walked several times while
# it is in use, and now and then every loaded module with it: a tenth of the time beside embedding.
_YOUNG_OBJECTS = 50_000


def collect_seldom() -> None:
    gc.set_threshold(_YOUNG_OBJECTS)
