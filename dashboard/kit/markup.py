"""The one way that words reach the screen.

Streamlit reads labels, captions, alerts and toasts as Markdown, so those get fixed words only.
Whatever comes from the store goes through `tag`, which escapes every string that it is given.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import urlencode

import streamlit as st
from markupsafe import Markup

from oodguard._core.documents.blocks import Tone

Part = str | None
"""Plain text, or what a function here has returned. None is left out."""

_LONGEST_PASSAGE = 30_000
# These would reorder the text around them, or not reach the browser at all.
_UNSHOWABLE = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLUMN_KINDS = {">": "number", "*": "fills", "~": "wraps"}


def show(*parts: Part) -> None:
    st.html(tag("div", *parts))


def tag(name: str, *parts: Part, kind: str | None = None, **attributes: str) -> Markup:
    given = attributes | ({"class": kind} if kind else {})
    written = Markup().join(Markup(' {}="{}"').format(*pair) for pair in given.items())
    whole = Markup("<{0}{1}>{2}</{0}>").format(name, written, together(*parts))
    return Markup(_UNSHOWABLE.sub("\N{REPLACEMENT CHARACTER}", whole))


def together(*parts: Part, between: str = "") -> Markup:
    return Markup.escape(between).join(part for part in parts if part)


def address(page: str, **query: object) -> str:
    """Relative, so that it holds behind a proxy."""
    given = urlencode({name: value for name, value in query.items() if value is not None})
    return f"./{page}?{given}" if given else f"./{page}"


def link(text: str, page: str, /, **query: object) -> Markup:
    return tag("a", text, href=address(page, **query))


def faint(*parts: Part) -> Markup:
    return tag("span", *parts, kind="faint")


def toned(text: str, tone: Tone) -> Markup:
    return tag("span", text, kind=None if tone == "plain" else f"toned {tone}")


def pill(text: str, tone: Tone = "plain") -> Markup:
    return tag("span", text, kind=f"pill {tone}")


def heading(text: str, aside: Part = None) -> Markup:
    return tag("h2", text, aside and faint(aside))


def small_print(*sentences: Part) -> Markup:
    return tag("p", together(*sentences, between=" "), kind="faint")


def with_commands(text: str) -> Markup:
    """Sets what stands between backticks as code, as oodguard's messages write commands."""
    pieces = text.split("`")
    return together(*(tag("code", piece) if n % 2 else piece for n, piece in enumerate(pieces)))


def notice(text: str, tone: Tone = "plain") -> Markup:
    role = "alert" if tone == "alarm" else "status"
    return tag("div", with_commands(text), kind=f"notice {tone}", role=role)


def empty(what: str, next_step: str) -> Markup:
    return tag("div", tag("p", tag("b", what)), tag("p", with_commands(next_step)), kind="empty")


def lines(items: Iterable[Part]) -> Markup:
    return tag("ul", *(tag("li", item) for item in items if item), kind="lines")


def facts(known: Mapping[str, Part]) -> Markup:
    pairs = (tag("dt", name) + tag("dd", value) for name, value in known.items() if value)
    return tag("dl", *pairs, kind="facts")


def figures(*shown: tuple[str, str, Part]) -> Markup:
    """Each is a label, a value and a remark."""
    cells = (
        tag("div", faint(label), tag("div", value, kind="value"), faint(remark))
        for label, value, remark in shown
    )
    return tag("div", *cells, kind="figures")


def passage(label: str, text: str | None, absent: str | None = None) -> Markup:
    """Users' text with its line breaks. With no text, `absent` is said, or else nothing."""
    if not text and not absent:
        return Markup()
    body: Part = text or faint(absent)
    if text and (over := len(text) - _LONGEST_PASSAGE) > 0:
        half = _LONGEST_PASSAGE // 2
        gap = faint(f"\n\n… {over:,} characters are not shown. An export has them all. …\n\n")
        body = together(text[:half], gap, text[-half:])
    return tag("h3", label) + tag("div", body, kind="passage", dir="auto", tabindex="0")


def bar(share: float, tone: Tone = "plain") -> Markup:
    filled = tag("span", style=f"width: {min(max(share, 0), 1):.0%}")
    return tag("span", filled, kind=f"bar {tone}")


def table(
    columns: Sequence[str],
    rows: Iterable[Sequence[Part]],
    *,
    filling: bool = False,
    listing: bool = False,
) -> Markup:
    """A column's name may start with `>` (numbers), `*` (one line, cut short) or `~` (wraps).

    On a phone, a listing's rows are blocks of text, without the heads and the numbers.
    """
    kinds = [_COLUMN_KINDS.get(column[:1]) for column in columns]
    names = [column[bool(kind) :] for column, kind in zip(columns, kinds, strict=True)]

    def row(cell: str, cells: Sequence[Part]) -> Markup:
        return tag("tr", *(tag(cell, c, kind=k) for c, k in zip(cells, kinds, strict=True)))

    body = tag("tbody", *(row("td", cells) for cells in rows))
    return tag(
        "div",
        tag("table", tag("thead", row("th", names)), body),
        kind="scrolls" + " filling" * filling + " listing" * listing,
    )
