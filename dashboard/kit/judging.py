"""The buttons that give a verdict, the boxes for what goes with it, and what others said."""

from collections.abc import Callable, Sequence
from functools import partial

import streamlit as st

from kit.markup import faint, heading, passage, small_print, table, tag, together
from kit.page import lacking, on_click
from oodguard._core.formatting import plain
from oodguard._core.settings.access import Role
from oodguard._review.shown_scores import ShownScore
from oodguard._scoring.opinion import SecondOpinion
from oodguard._server.dashboard.backend import Backend

# The key, the label, and what it says of the answer and of the query.
_CHOICES = (
    ("1", "Right", True, True),
    ("2", "Wrong", False, True),
    ("3", "Right, out of scope", True, False),
    ("4", "Wrong, out of scope", False, False),
    ("5", "Just out of scope", None, False),
)
_REMARKS = {"answer": "Corrected answer", "reasoning": "Corrected reasoning", "note": "Note"}


def verdict_buttons(
    backend: Backend,
    key: int,
    *,
    given: Callable[[str], None],
    overrule: bool = False,
    keys: bool = True,
) -> None:
    """Each button belongs to one trace, so a late second press cannot judge the next one unseen."""

    def give(label: str, correct: bool | None, in_scope: bool) -> None:
        typed = {name: st.session_state.get(f"{name}-{key}") or None for name in _REMARKS}
        backend.give_verdict(key, correct=correct, in_scope=in_scope, overrule=overrule, **typed)
        given(label)

    why_not = lacking(backend, Role.ADMIN if overrule else Role.REVIEWER)
    for shortcut, label, correct, in_scope in _CHOICES:
        st.button(
            label,
            key=f"verdict-{shortcut}-{key}",
            shortcut=shortcut if keys else None,
            width="content" if keys else "stretch",
            icon=(":material/check:" if correct else ":material/close:") if in_scope else None,
            on_click=on_click(partial(give, label, correct, in_scope)),
            disabled=bool(why_not),
            help=why_not,
        )


def remark_boxes(key: int) -> None:
    with st.expander("Add a correction or a note to the verdict", key=f"remarks-{key}"):
        for name, label in _REMARKS.items():
            st.text_area(label, key=f"{name}-{key}", height=68)


def evaluations(scores: Sequence[ShownScore]) -> str | None:
    rows = [(plain(each.name, 40), each.said, plain(each.reason or "", 2_000)) for each in scores]
    return heading("Evaluations") + table(["Name", "~Said", "~Reason"], rows) if rows else None


def second_opinion(opinion: SecondOpinion | None) -> str | None:
    """It goes straight under the answer."""
    if opinion is None:
        return None
    reasoning = opinion.reasoning and tag(
        "details", tag("summary", faint("Its reasoning")), passage("", opinion.reasoning)
    )
    return together(
        passage("Second opinion", opinion.answer, "None"),
        small_print(plain(opinion.headline, 400)),
        reasoning,
    )
