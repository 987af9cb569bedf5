"""Finding the messages in a chat that was written out as one text."""

import re

from oodguard._trace.payloads.messages import role_of
from oodguard._trace.records import MOST_ITEMS

_ROLE = r"(system|developer|user|human|assistant|ai|model|tool|ipython)"
_LABEL = re.compile(rf"^{_ROLE}:(?:[ \n]|\Z)", re.IGNORECASE | re.MULTILINE)
# How ChatML, Llama 3, Gemma and Phi open a turn, and what they put before and after one.
_TURN = re.compile(
    rf"(?:<\|im_start\|>|<\|start_header_id\|>|<start_of_turn>|<\|(?=\w{{2,9}}\|>)){_ROLE}"
    r"(?:<\|end_header_id\|>|\|>|(?=\s|\Z))"
)
_AROUND_A_TURN = re.compile(
    r"<\|(?:im_end|eot_id|eom_id|end|begin_of_text)\|>|<end_of_turn>|<bos>|</?s>"
)
# Room for the marks and blank lines that come before the first turn.
_OPENING = 80
# Enough to pass the limit on a history, and so be refused, without splitting the rest.
_MOST_TURNS = MOST_ITEMS + 3


def messages_in_text(written: str) -> list[dict[str, str]]:
    """Empty unless the text opens with a turn. A cue for the reply is left out.

    >>> messages_in_text("System: Be brief.\\nHuman: Why?\\nAI:")
    [{'role': 'system', 'content': 'Be brief.'}, {'role': 'user', 'content': 'Why?'}]
    """
    opening = written[:_OPENING].lstrip()
    if _LABEL.match(opening):
        turns = _turns(_LABEL, written)
        if not _is_a_chat(turns, opening):
            return []
    elif opening.startswith("<") and _TURN.match(_AROUND_A_TURN.sub("", opening).lstrip()):
        turns = _turns(_TURN, _AROUND_A_TURN.sub("", written))
    else:
        return []
    # A template may start the reply for the model, with the tag that opens its reasoning.
    if turns[-1]["role"] == "assistant" and turns[-1]["content"] in ("", "<think>"):
        turns.pop()
    return turns if any(turn["role"] == "user" and turn["content"] for turn in turns) else []


def _turns(start: re.Pattern[str], written: str) -> list[dict[str, str]]:
    _, *parts = start.split(written.lstrip(), _MOST_TURNS)
    return [
        {"role": role_of({"role": label}) or "user", "content": said.strip()}
        for label, said in zip(parts[::2], parts[1::2], strict=True)
    ]


def _is_a_chat(turns: list[dict[str, str]], opening: str) -> bool:
    """A form or a ticket has such lines too: "System: Windows 11", "User: ann", "Model: X1"."""
    match [turn["role"] for turn in turns]:
        case ["user"]:
            return opening.startswith(("Human: ", "user: "))  # LangChain's, and LlamaIndex's.
        case ["system" | "user", *_]:
            said = [turn["content"] for turn in turns]
            is_cued = turns[-1]["role"] == "assistant" and not said[-1]
            return is_cued or opening[0].islower() or any(map(_is_a_sentence, said[:-1]))
    return False


def _is_a_sentence(said: str) -> bool:
    return said.endswith(tuple(".?!。？！")) or len(said.split(maxsplit=4)) > 4
