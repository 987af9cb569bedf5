import weakref

from oodguard._ingest.store.tombstones import count_erasure, lock
from oodguard._server import erasures
from oodguard._trace.memo import memoised
from tests.processes import wait_for


class Words(str):
    """A text that can be seen to have gone."""

    __slots__ = ("__weakref__",)


def test_a_serving_process_lets_go_of_cached_text_after_an_erasure(workspace, monkeypatch):
    monkeypatch.setattr(erasures, "_LOOK_SECONDS", 0.01)
    shout, words = memoised(lambda text: text.upper()), Words("my address")
    with erasures.clearing_caches(workspace):
        assert shout(words) is shout(words)
        held = weakref.ref(words)
        del words
        assert held()
        with workspace.database.write() as connection:
            lock(connection)
            count_erasure(connection)
        wait_for(lambda: not held(), "the text to go", seconds=30)
