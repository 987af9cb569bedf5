"""Reasoning that is marked in the text by tags, which a reply may also only talk of."""

import re

_REASONING_TAG = re.compile(
    r"<(/?)((?:[a-z]{1,12}[:_])?think|thinking|thoughts?|reason|reasoning|scratchpad|rationale"
    r"|thought_process|chain_of_thought|inner_monologue)>|\[(/?)(THINK)\]",
    re.IGNORECASE,
)
_ANSWER_OPEN = re.compile(r"<(?:final_)?answer>", re.IGNORECASE)
_ANSWER_CLOSE = re.compile(r"</(?:final_)?answer>", re.IGNORECASE)
_QUOTES = ("`", '"', "'", "“", "‘")
_CLAUSE_GOES_ON = re.compile(r" [a-z]|[.,;:)]")

Split = tuple[str, str]


def split_tags(text: str) -> Split | None:
    """Split on <think> and its kin, and on <answer>. Tags that are only talked of are text."""
    tag = _REASONING_TAG.search(text)
    if tag is None or _is_quoted(text, tag.start()):
        return _split_at_answer(text)
    before = text[: tag.start()]
    if _closes(tag):
        # Some chat templates put the opening tag in the prompt.
        if before.endswith(" ") and before[-2:-1].isalpha() and _goes_on(text, tag.end()):
            return None
        return before, _unwrap(text[tag.end() :])
    if before and not _is_preamble(before, text):
        return None
    thoughts, rest = _leading_blocks(text, tag)
    if rest is None:
        return None if before or _names_a_tag(text, tag) else _split_unclosed(thoughts)
    if not before and thoughts[0] in ("and", "...", "…") and _CLAUSE_GOES_ON.match(rest):
        return None
    return "\n\n".join(thoughts), _unwrap(f"{before.strip()}\n\n{rest.strip()}")


def _closes(tag: re.Match[str]) -> bool:
    return bool(tag[1] or tag[3])


def _goes_on(text: str, position: int) -> bool:
    return position == len(text) or _CLAUSE_GOES_ON.match(text, position) is not None


def _names_a_tag(text: str, tag: re.Match[str]) -> bool:
    return text.startswith((" tag", " is a ", " is the ", " block", " token"), tag.end())


def _is_quoted(text: str, position: int) -> bool:
    """Whether a tag at this position stands in code or in quotation marks."""
    if text.count("```", 0, position) % 2:
        # Reasoning may leave a fence open, and a fence that never closes quotes nothing.
        return text.find("```", position) >= 0
    after = text[position:].partition(">")[2]
    return text.endswith(_QUOTES, 0, position) and (
        after.startswith(("`", '"', "'", "”", "’")) or text[position - 1] == "`"
    )


def _is_preamble(before: str, text: str) -> bool:
    """Whether text before an opening tag leads up to reasoning, and not to an example."""
    lead = before.rstrip()
    if _ANSWER_CLOSE.search(lead[-20:]):
        return True
    if lead.endswith(":"):
        return before.endswith("\n") and _ANSWER_CLOSE.search(text[-20:]) is not None
    return before.endswith("\n") or lead.endswith((".", "!"))


def _leading_blocks(text: str, tag: re.Match[str]) -> tuple[list[str], str | None]:
    """The reasoning blocks that follow one another from `tag`, and the text after them.

    The text after is None where the last block is never closed.
    """
    thoughts: list[str] = []
    opened: re.Match[str] | None = tag
    end = tag.end()
    for each in _REASONING_TAG.finditer(text, end):
        if opened is None:
            if _closes(each) or text[end : each.start()].strip():
                break
            opened = each
        elif _closes(each) and _name(each) == _name(opened) and text[each.start() - 1] != "`":
            thoughts.append(text[opened.end() : each.start()].strip())
            opened, end = None, each.end()
    if opened is None:
        return thoughts, text[end:]
    return [*thoughts, text[opened.end() :].strip()], None


def _name(tag: re.Match[str]) -> str:
    return (tag[2] or tag[4]).lower()


def _split_unclosed(thoughts: list[str]) -> Split:
    reasoning = "\n\n".join(thoughts)
    return _split_at_answer(reasoning) or (reasoning, "")


def _split_at_answer(text: str) -> Split | None:
    """Bare reasoning that ends in an <answer> element."""
    opening = _ANSWER_OPEN.search(text)
    closing = opening and _ANSWER_CLOSE.search(text, opening.end())
    if not opening or not closing or closing.end() < len(text):
        return None
    before = text[: opening.start()]
    if before.endswith(" ") and before.rstrip()[-1:].isalpha():
        return None
    return before, text[opening.end() : closing.start()]


def _unwrap(text: str) -> str:
    """The content of the <answer> element, closed or not, if there is one."""
    for name in ("response", "output", "Output"):
        inner = text.strip().removeprefix(f"<{name}>")
        if inner != text.strip() and inner.endswith(f"</{name}>"):
            return inner.removesuffix(f"</{name}>")
    opening = _ANSWER_OPEN.search(text)
    if opening is None or _is_quoted(text, opening.start()):
        return text
    closing = _ANSWER_CLOSE.search(text, opening.end())
    if closing is None and text[: opening.start()].strip():
        return text
    return text[opening.end() : closing.start() if closing else None]
