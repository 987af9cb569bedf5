"""`feedback` and `flush`."""

import threading
from collections.abc import Mapping

from oodguard._sdk import environment, scope, wire
from oodguard._sdk.outbox import outbox
from oodguard._sdk.safety import shielded
from oodguard._trace.errors import InputError
from oodguard._trace.records import valid_app_name
from oodguard._trace.scores import valid_scores


def feedback(
    trace_id: str | None = None,
    *,
    session: str | None = None,
    correct: bool | None = None,
    in_scope: bool | None = None,
    answer: str | None = None,
    note: str | None = None,
    scores: Mapping[str, float | None] | None = None,
    app: str | None = None,
) -> None:
    """Records a verdict or scores of a trace, or of a whole `session`. It may come before either.

    `answer` is what the answer should have been. `scores` are your own evaluations', by name; one
    that is None or NaN is left out. An id of None, as after a call that was sampled out, does
    nothing. `app` is needed only where several apps use the same ids.
    """
    if trace_id is not None and session is not None:
        raise InputError("feedback() takes a trace's id or session=..., and not both.")
    for name, value in (("correct", correct), ("in_scope", in_scope)):
        if value not in (None, True, False):
            raise InputError(f"feedback({name}=...) takes True or False.")
    if app is not None:
        valid_app_name(app)
    said: dict[str, object] = {
        name: convert(value)
        for name, convert, value in (
            ("correct", bool, correct),
            ("in_scope", bool, in_scope),
            ("answer", str, answer),
            ("note", str, note),
        )
        if value is not None
    }
    if scores is not None and (numbers := valid_scores(scores)):
        said["scores"] = numbers
    name, judged = ("trace_id", trace_id) if session is None else ("session", session)
    if judged not in (None, "") and said and not environment.disabled():
        _put_verdict(app, {name: str(judged), **said})


@shielded
def _put_verdict(app: str | None, said: dict[str, object]) -> None:
    _, last_id, last_app = scope.last_call()
    if app is None and last_id == said.get("trace_id", ""):
        app = last_app
    body = {"id": wire.new_id(), "time": wire.now(), **said}
    outbox().put(wire.Record("verdict", app, body))


def flush(timeout: float = 5.0) -> bool:
    """Waits up to `timeout` seconds for the server to take what is in the spool.

    True if it did. Otherwise the calls stay in the spool. With no server, calls are already
    where the worker will find them, so this only writes down the counts of any drops.
    """
    return environment.disabled() or bool(_flush(timeout))


@shielded
def _flush(timeout: float) -> bool:
    return outbox().flush(min(max(timeout, 0), threading.TIMEOUT_MAX))
