"""Telling deltas from totals: a stream may send each new piece of text, or all the text so far."""

from itertools import filterfalse, pairwise

from oodguard._trace.payloads.draft import Passage

# What a total may end in that the next has moved along: a cursor, or the close of its JSON.
_PROVISIONAL = ' \n\t▌▍█●|_….*"]}'
# Totals take room that grows with the square of the text, so are thinned out this often.
WINDOW = 32
END = "[DONE]"


class Pieces(Passage):
    """
    >>> for sent in (["It ", "is ", "4."], ["It ▌", "It is ▌", "It is 4."], ["ha"] * 3):
    ...     pieces = Pieces()
    ...     for piece in sent:
    ...         pieces.add(piece)
    ...     print(pieces.text())
    It is 4.
    It is 4.
    hahaha
    """

    __slots__ = ("_thinned",)

    def __init__(self) -> None:
        super().__init__()
        self._thinned = False

    def add(self, piece: object) -> None:
        if type(piece) is str and piece and not self._block_ended:  # For every token.
            self._pieces.append(piece)
        elif piece is not None:
            Passage.add(self, piece)
        if piece is not None and len(self._pieces) % WINDOW == 0:
            self.thin_out()

    def thin_out(self) -> int:
        """Lets outdated totals go, and says how many characters they had."""
        recent = self._pieces[-WINDOW:]
        if len(recent) < WINDOW or not _are_totals(recent):
            return 0
        said = _said(recent)
        kept = [old for old, new in pairwise(said) if not _goes_on(old, new)] + said[-1:]
        self._pieces[-WINDOW:], self._thinned = kept, True
        return sum(map(len, recent)) - sum(map(len, kept))

    def sent(self) -> list[str]:
        """As they came, less outdated totals."""
        return self._pieces

    def are_totals(self) -> bool:
        return self._thinned or _are_totals(self._pieces[-WINDOW:])

    def repeats(self) -> bool:
        return len(self._pieces) > 1 and len(set(self._pieces)) == 1

    def text(self, *, beside_totals: bool = False) -> str:
        """`beside_totals` says that another field of the same chunks is sent whole each time."""
        if not self._pieces:
            return ""
        said = _said(self._pieces[-WINDOW:])
        if self.are_totals() or (beside_totals and all(_goes_on(*two) for two in pairwise(said))):
            return _last_total(said).strip().rstrip("▌▍█").strip() if said else ""
        whole, last = super().text(), self._pieces[-1].strip()
        # Deltas are often followed by the finished text.
        is_repeated = len(said) > 2 and last and whole.removesuffix(last).strip() == last
        return last if is_repeated else whole.removesuffix(END).rstrip()


def _said(pieces: list[str]) -> list[str]:
    return [*filterfalse(str.isspace, pieces)]


def _goes_on(old: str, new: str) -> bool:
    return new.startswith(old.rstrip(_PROVISIONAL) or old)


def _are_totals(pieces: list[str]) -> bool:
    """Pieces that only repeat are deltas: a model that is stuck must be seen to be."""
    if len(pieces) >= WINDOW and max(map(len, pieces)) < WINDOW // 2:
        return False  # So many totals would have grown longer than a token.
    said = _said(pieces)
    grew = restarted = 0
    for old, new in pairwise(said):
        if not _goes_on(old, new):
            restarted += 1
            if 3 * restarted > len(said) + 2:
                return False
        elif len(new) > len(old):
            grew += 1
    if grew == 1 and not restarted:  # "1" and then "12" are as likely to be two tokens.
        return any(letter.isalpha() for letter in said[-1])
    # A status such as "Thinking..." may come first, and a `[DONE]` last.
    return grew > 1 and grew >= 2 * restarted - 2 and grew >= restarted


def _last_total(said: list[str]) -> str:
    """The last may be a tidied copy, or a short note that is no part of the text."""
    longest = max(said[-3:], key=len)
    is_a_note = len(said) > 1 and not _goes_on(*said[-2:]) and 2 * len(said[-1]) < len(longest)
    return longest if is_a_note else said[-1]
