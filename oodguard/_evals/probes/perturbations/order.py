"""Another order for a question's options, or for the worked examples before it."""

import re
from dataclasses import replace
from random import Random

from oodguard._evals.probes.perturbations.base import Original, Variant

_OPTION_LINE = re.compile(r"^[ \t]{0,8}\(?([A-Za-z])[.):] ([^\n]+)", re.MULTILINE)
_OPTION_INLINE = re.compile(r"(?<!\S)\(?([A-Za-z])\) ((?:(?![,;]? \(?[A-Za-z]\) )[^\n?])+)")
_REFERS_TO_OTHERS = re.compile(
    r"(?i:\b(?:above|below|both|neither|previous|these)\b)|\b[A-E] (?:and|or) [A-E]\b"
)
_EXAMPLE = re.compile(
    r"^(Q|Question|Input|Problem|Example|Text|Review|Sentence)(?: \d{1,3})?:", re.MULTILINE
)
_WORKED = re.compile(r"\b(?:A|Answer|Output|Solution|Label|Sentiment|Response):\s{0,9}\S")
_NAMED_LABEL = re.compile(r"(?<=\()[A-Za-z](?=\))|^[A-Za-z](?=$|[.):])|(?<=[Oo]ption )[A-Z]\b")
_CLOSING_LABEL = re.compile(r"(?:(?<=is )|(?<=: )|(?<=\*\*)|(?<=\{))[A-Z](?=$|[.)*}])")


def options(original: Original, rng: Random) -> list[Variant]:
    """Moves the options' texts, and leaves their labels in order."""
    prompt = original.call.prompt
    found = _listed(prompt)
    if not found or any(_REFERS_TO_OTHERS.search(option[2]) for option in found):
        return []
    order = _derangement(len(found), rng)
    changed = _reordered(prompt, [option.span(2) for option in found], order)
    labels = {found[new][1].upper(): found[old][1].upper() for new, old in enumerate(order)}
    variant = Variant(replace(original.call, prompt=changed), labels=labels)
    return [variant] if changed != prompt else []


def options_in(prompt: str) -> dict[str, str]:
    """By their labels, in capitals. Empty unless it is a question of multiple choice."""
    return {option[1].upper(): option[2].strip() for option in _listed(prompt)}


def with_old_labels(answer: str, variant: Variant) -> str:
    """The answer as it would read had the options not been moved.

    >>> with_old_labels("(A) Rome", Variant(None, labels={"A": "B", "B": "A"}))
    '(B) Rome'
    """

    def restore(label: re.Match[str]) -> str:
        old = variant.labels.get(label[0].upper(), label[0])
        return old if label[0].isupper() else old.lower()

    if not variant.labels:
        return answer
    restored, count = _NAMED_LABEL.subn(restore, answer.strip())
    return restored if count else _CLOSING_LABEL.sub(restore, restored)


def examples(original: Original, rng: Random) -> list[Variant]:
    """In the prompt, the last block is the question itself and stays last."""
    call = original.call
    changed = replace(
        call,
        prompt=_with_examples_moved(call.prompt, rng, ends_with_question=True),
        system=call.system and _with_examples_moved(call.system, rng, ends_with_question=False),
    )
    return [Variant(changed)] if changed != call else []


def _listed(prompt: str) -> list[re.Match[str]]:
    return _last_list(_OPTION_LINE, prompt) or _last_list(_OPTION_INLINE, prompt)


def _last_list(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    """The last run of options labelled A, B, ...: earlier ones belong to worked examples."""
    run: list[re.Match[str]] = []
    best: list[re.Match[str]] = []
    for option in pattern.finditer(text):
        place = ord(option[1].upper()) - ord("A")
        adjacent = bool(run) and len(text[run[-1].end() : option.start()].strip(" \r\n,;")) == 0
        run = [*run, option] if adjacent and place == len(run) else [option] if place == 0 else []
        best = run if len(run) > 1 else best
    return best


def _with_examples_moved(text: str, rng: Random, *, ends_with_question: bool) -> str:
    heads = list(_EXAMPLE.finditer(text))
    heads = [head for head in heads if head[1] == heads[0][1]]
    ends = [head.start() for head in heads[1:]]
    if heads and not ends_with_question:
        blank_line = text.find("\n\n", heads[-1].end())
        ends.append(len(text) if blank_line < 0 else blank_line)
    spans = [
        (head.end(), head.end() + len(text[head.end() : end].rstrip()))
        for head, end in zip(heads, ends, strict=False)
    ]
    spans = [span for span in spans if _WORKED.search(text, *span)]
    return _reordered(text, spans, _derangement(len(spans), rng)) if len(spans) > 1 else text


def _derangement(count: int, rng: Random) -> list[int]:
    """An order in which nothing keeps its place (Sattolo's shuffle)."""
    order = list(range(count))
    for last in range(count - 1, 0, -1):
        other = rng.randrange(last)
        order[last], order[other] = order[other], order[last]
    return order


def _reordered(text: str, spans: list[tuple[int, int]], order: list[int]) -> str:
    pieces, end = [], 0
    for (start, stop), source in zip(spans, order, strict=True):
        pieces += [text[end:start], text[slice(*spans[source])]]
        end = stop
    return "".join(pieces) + text[end:]
