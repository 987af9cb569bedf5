"""Splitting the text of a reply into reasoning and answer."""

import re

from oodguard._trace.payloads.data import as_text
from oodguard._trace.payloads.endings import ending_of
from oodguard._trace.payloads.fields import Fields, as_json, first, from_json, is_a
from oodguard._trace.payloads.tags import split_tags
from oodguard._trace.payloads.tokens import split_tokens

# A closing statement is short, so only the end of a reply is searched.
_TAIL = 400

_CUE = re.compile(
    r"""
      (?: (?:^|(?<=[.!?,;:。])[ \t])[ \t*_]{0,6}
          (?:(?:so|thus|therefore|hence|and|then|finally|which\ means)[,\ ]{1,2}){0,2}
        | [ ](?:so|thus|therefore|hence),?[ ] )
      [*_]{0,2}(?:the|my|our)\ (?:final\ |correct\ |right\ |best\ )?answer
      \ (?:is|would\ be|must\ be)\b[*_]{0,2}:?
    | (?:^|(?<=[.!?])[ ])[ \t#*_]{0,8}(?:final\ )?answer[*_]{0,2}[ ]?(?::|$)
    | ^\#{4}(?=[ ]?[-$]?\d[\d,./]{0,30}\Z)
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_LABEL = re.compile(r"[#*_ ]{0,6}(?:reasoning|thinking|thought)[*_]{0,2}:[*_]{0,2}", re.IGNORECASE)
_ANSWER_LABEL = re.compile(
    r"^[#*_ ]{0,6}(?:final )?answer[*_]{0,2}:[*_]{0,2}", re.IGNORECASE | re.MULTILINE
)
_HEADING = re.compile(
    r"[#* ]{2,6}(?:reasoning|thinking|thought process|rationale)[*: ]{0,4}\r?\n", re.IGNORECASE
)
_ANSWER_HEADING = re.compile(
    r"^[#* ]{2,6}(?:final )?(?:answer|response)[*: ]{0,4}\r?\n", re.IGNORECASE | re.MULTILINE
)
_SIGN_OFF = re.compile(r"\. I hope (?:it is correct|this helps|that helps)[.!]?\Z")
_ANOTHER_SENTENCE = re.compile(r"[^A-Z][.!?] [A-Z]|\n")
_ABBREVIATION = re.compile(r"\b(?:Mr|Mrs|Ms|Dr|St|Mt|Jr|vs)\.")
_DIGIT = re.compile(r"\d")
_BOXED = "\\boxed{"
_WRAPPERS = (("**", "**"), ("$$", "$$"), ("$", "$"), ("\\(", "\\)"), ("\\[", "\\]"), (_BOXED, "}"))

# These mean the model's working whatever the other fields are called.
WORKING_KEYS = (
    *("reasoning", "thinking", "think", "thought", "thoughts", "chain_of_thought", "rationale"),
    *("scratchpad", "thought_process", "thinking_process", "reasoning_steps", "next_thought"),
    *("step_by_step_reasoning", "inner_monologue"),
)
# These do only beside an answer. Elsewhere they may be a refund's reason, or a recipe's steps.
REASONING_KEYS = (*WORKING_KEYS, "reason", "steps", "explanation", "justification", "analysis")
_GROUNDS = frozenset({"rationale", "explanation", "justification", "analysis"})
ANSWER_KEYS = ("answer", "final_answer")
REPLY_KEYS = (
    *("response", "output", "output_text", "completion", "result", "reply", "message"),
    *("final_output", "generated_text", "generation"),
)
"""Where applications and frameworks put a reply inside a result of their own."""
_DSPY_FIELD = re.compile(r"^\[\[ ## (\w{1,80}) ## \]\]", re.MULTILINE)
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[ -]")
_TORN_REASONING = re.compile(
    rf'{{\s*"(?:{"|".join(WORKING_KEYS)})"\s*:\s*("(?:[^"\\]|\\[^u]|\\u\w{{4}})*+)(")?',
    re.IGNORECASE,
)


def split_prose(text: str) -> tuple[str, str] | None:
    """Split at a closing "the answer is", "Final answer:", "#### 18" or boxed result."""
    if (label := _LABEL.match(text)) and (closing := _ANSWER_LABEL.search(text)):
        return text[label.end() : closing.start()], text[closing.end() :]
    tail = text[-_TAIL:].lower()
    if "answer" in tail or "####" in tail:
        cues = list(_CUE.finditer(text, max(0, len(text) - _TAIL)))
        if cues and (answer := _stated(text[cues[-1].end() :])):
            is_heading = cues[-1][0] == "####" and not _DIGIT.search(text, 0, cues[-1].start())
            start = cues.pop().start()
            # "Final Answer: The final answer is 4" has two cues in a row.
            while cues and not text[cues[-1].end() : start].strip(" \n*_"):
                start = cues.pop().start()
            reasoning = text[:start].rstrip(" \t\r\n,;")
            return (reasoning, answer) if _is_working(reasoning) and not is_heading else None
    return _split_boxed(text) if _BOXED in tail else None


def _stated(rest: str) -> str:
    """The answer after a cue, bare. Empty if the reply goes on, since then it is no closing."""
    answer = _SIGN_OFF.sub("", rest).strip()
    if answer.count("**") % 2:
        answer = answer.removeprefix("**") if answer.startswith("**") else answer.rstrip("*.")
    for opening, closing in _WRAPPERS:
        answer = answer.strip().removesuffix(".")
        inner = answer[len(opening) : -len(closing)]
        if answer.startswith(opening) and answer.endswith(closing) and opening not in inner:
            answer = inner
    goes_on = answer.endswith("?") or _ANOTHER_SENTENCE.search(_ABBREVIATION.sub("", answer))
    return "" if goes_on else answer.strip()


def _is_working(text: str) -> bool:
    """Whether this is more than a courtesy such as "Sure!" or "Good question"."""
    return len(text.split(maxsplit=3)) > 3 or _DIGIT.search(text) is not None


def _split_boxed(text: str) -> tuple[str, str] | None:
    before, _, rest = text.rpartition(_BOXED)
    answer, brace, after = rest.rpartition("}")
    if brace and answer and not after.strip(" \n.$\\])*") and ("\n" in before or ". " in before):
        # The box ends a sentence of the working, which would not read without it.
        return text, answer
    return None


def is_cut_off(finish_reason: str | None) -> bool:
    """Whether a provider's finish reason says that the reply ran out of tokens."""
    return ending_of(finish_reason) == "limit"


def split_reply(text: str, finish_reason: str | None = None) -> tuple[str | None, str]:
    """The reasoning, or None, and the answer, without outer whitespace. Takes linear time.

    Reasoning that is marked and empty stays "": it shows that the model gave none, as in a
    collapse, where None may only mean that it was not captured.

    >>> split_reply("<think>2 and 2 make 4.</think> Four.")
    ('2 and 2 make 4.', 'Four.')
    >>> split_reply("Each has 6, and 6 * 3 = 18. So the answer is 18.")
    ('Each has 6, and 6 * 3 = 18.', '18')
    >>> split_reply("Some models write <think> first.")
    (None, 'Some models write <think> first.')
    """
    text = text.strip()
    # A reply that was cut off has no closing statement, whatever its last words are.
    parts = _marked(text) or (_split_torn if is_cut_off(finish_reason) else split_prose)(text)
    if not parts and (heading := _HEADING.match(text)) and (last := _ANSWER_HEADING.search(text)):
        parts = text[heading.end() : last.start()], text[last.end() :]
    return (parts[0].strip(), parts[1].strip()) if parts else (None, text)


def split_marked(text: str) -> tuple[str | None, str]:
    """Like `split_reply`, but only on markup: for text that the provider calls the answer."""
    text = text.strip()
    parts = _marked(text)
    return (parts[0].strip(), parts[1].strip()) if parts else (None, text)


def only_explains(text: str) -> bool:
    """Whether it is JSON that gives grounds for its answer, and no working under another name."""
    data = from_json(text.strip("`").removeprefix("json"))
    names = {key.lower() for key in data} & {*REASONING_KEYS} if type(data) is dict else set()
    return bool(names) and names <= _GROUNDS


def reasoning_in(fields: Fields) -> str:
    """The reasoning of a structured reply, with a list of steps one to a line."""
    found = first(fields, *REASONING_KEYS)
    if found is None or is_a(found, (int, float)):  # Such as `"thinking": true`.
        return ""
    return "\n".join(as_text(each) or "" for each in (found if type(found) is list else [found]))


def _marked(text: str) -> tuple[str, str] | None:
    parts = _split_json(text) if text.startswith("{") else None
    if parts is None and text.startswith("[[ ## "):
        names_and_values = [each.strip() for each in _DSPY_FIELD.split(text)[1:]]
        pairs = zip(names_and_values[::2], names_and_values[1::2], strict=True)
        parts = _split_fields({name: value for name, value in pairs if name != "completed"})
    parts = parts or split_tokens(text)
    if parts is None and ("<" in text or "THINK]" in text):
        parts = split_tags(text)
    if parts is None and text.endswith("```"):
        parts = _split_fenced(text)
    return parts


def _split_fenced(text: str) -> tuple[str, str] | None:
    """A structured reply in a code fence, after one line of introduction at most."""
    lead, _, code = text[:-3].partition("```")
    if "\n" in lead.strip():
        return None
    code = code.removeprefix("json").removeprefix("JSON").removeprefix("xml").strip()
    if code.startswith("{"):
        return _split_json(code)
    return split_tags(code) if not lead and code.endswith("</answer>") else None


def _split_json(text: str) -> tuple[str, str] | None:
    data = from_json(text)
    return _split_fields(data) if isinstance(data, dict) else None


def _split_fields(data: dict[str, object]) -> tuple[str, str] | None:
    """The answer is the field so named, or else all that is not the reasoning."""
    names = {_WORD_BREAK.sub("_", key).lower(): key for key in data}
    fields = {name: data[key] for name, key in names.items()}
    if (answer := first(fields, *ANSWER_KEYS)) is not None:
        is_stated = is_a(first(fields, *REASONING_KEYS), (str, list, dict))
        return (reasoning_in(fields), as_json(answer)) if is_stated else None
    name = next((each for each in WORKING_KEYS if is_a(fields.get(each), (str, list))), None)
    if name is None or len(fields) == 1:
        return None
    rest = {key: value for key, value in data.items() if key != names[name]}
    answer = first(fields, *REPLY_KEYS) if len(rest) > 1 else next(iter(rest.values()))
    return reasoning_in({name: fields[name]}), as_json(rest if answer is None else answer)


def _split_torn(text: str) -> tuple[str, str] | None:
    """A structured reply that ran out of tokens, in its reasoning or after it."""
    if not (found := _TORN_REASONING.match(text)):
        return None
    reasoning = from_json(f'[{found[1]}"]')
    rest = text[found.end() :].lstrip(", \r\n\t") if found[2] else ""
    return (reasoning[0], rest and "{" + rest) if isinstance(reasoning, list) else None
