"""The names that rotation gives a log."""

import re

_STAMP = r"[._-]\d[\d._:T-]{0,40}"
_ROTATED = re.compile(rf"(?:{_STAMP}|\.old)?(?:\.gz)?$")


def live_name(name: str) -> str:
    """
    >>> live_name("app.log.2.gz"), live_name("app.log-20260131"), live_name("app.log")
    ('app.log', 'app.log', 'app.log')
    """
    return _ROTATED.sub("", name, count=1)


def is_rotation(name: str, of: str) -> bool:
    """
    >>> [is_rotation(name, of="app.log") for name in ("app.log.1", "app-2026-01.log", "apple.log")]
    [True, True, False]
    """
    live = live_name(of)
    stem, dot, extension = live.rpartition(".")
    stamped_stem = f"{re.escape(stem)}{_STAMP}{re.escape(dot + extension)}"
    return name != live and (
        live_name(name) == live or bool(re.fullmatch(stamped_stem, live_name(name)))
    )
