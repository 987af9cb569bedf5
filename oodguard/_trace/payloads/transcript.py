"""A list of messages in any provider's spelling, read into the one spelling of a history."""

from collections.abc import Iterable, Sequence

from oodguard._trace.history import TOOL_RESULTS, Message, ToolCall
from oodguard._trace.payloads.fields import Fields, fields_of, first_text, is_a, items, text
from oodguard._trace.payloads.media import media_mark, without_media
from oodguard._trace.payloads.messages import (
    SPEAKER_NAMES,
    message_of,
    parts_of,
    role_of,
    text_of,
    visible_text,
)
from oodguard._trace.payloads.passages import attached_passages
from oodguard._trace.payloads.tools import calls_in, is_call_item, is_result_item, results_in

_NOTHING_SAID = "[empty]"


class Transcript:
    """Reads each message once, so a conversation that has grown needs only its new ones added.

    A message that has been handed out is never changed, and a history only grows.

    >>> transcript = Transcript([("user", "Hi"), ("assistant", "Hello"), ("user", "Why?")])
    >>> transcript.prompt(), [message["content"] for message in transcript.history()]
    ('Why?', ['Hi', 'Hello'])
    """

    __slots__ = (
        *("_calls", "_heard", "_marks", "_names", "_prompt", "_replied", "_stand_in"),
        *("loose", "messages", "passages", "system"),
    )

    def __init__(self, values: Iterable[object] = ()) -> None:
        self.messages: list[Message] = []
        """But for the last speaker's, where more may yet be joined to it."""
        self.system: list[str] = []
        self.passages: tuple[str, ...] = ()
        """The documents of the latest message that had any."""
        self.loose: list[object] = []
        """The values that were no messages, such as the parts of one."""
        self._heard = False
        self._stand_in = ""
        self._prompt = ""
        self._marks: list[str] = []
        self._replied: list[str] = []
        self._calls: list[ToolCall] = []
        self._names: dict[str, str] = {}
        self.extend(values)

    def copy(self) -> "Transcript":
        """One that goes on from here by itself."""
        other = Transcript.__new__(Transcript)
        for name in self.__slots__:
            value = getattr(self, name)
            setattr(other, name, value.copy() if type(value) in (list, dict) else value)
        return other

    def extend(self, values: Iterable[object]) -> None:
        for value in values:
            self.add(value)

    def add(self, value: object) -> None:
        if type(value) is dict and len(value) == 2 and self._add_usual(value):
            return
        message = message_of(value)
        role = speaker_of(message)
        if role == "user":
            self._add_user(message)
        elif role == "assistant":
            self._end_marks()
            # An item that is a call or a thought has no words for the user.
            said = text_of(message) if role_of(message) else ""
            self._replied.append(said or text(message.get("refusal")))
            self._calls += calls_in(message)
        elif role == "tool":
            self._add_results(results_in(message, whole=True))
        elif role == "system":
            self.system.append(text_of(message))
        elif (speaker := first_text(message, *SPEAKER_NAMES)) and text_of(message).strip():
            self._add_stranger(speaker, without_media(text_of(message)))
        else:
            self.loose.append(value)
            if mark := media_mark(value):
                self._add_mark(mark)

    def prompt(self) -> str:
        """What the user said last: text, or else a mark for each image, sound or file."""
        said = (" ".join(self._marks) or self._prompt) if self._heard else ""
        return said or (TOOL_RESULTS if self._ends_with("tool") else "")

    def history(self) -> tuple[Message, ...]:
        """What came before the call. A closing message of the assistant's is its reply."""
        is_prompt_last = (
            self._ends_with("user")
            and not self._marks
            and self.messages[-1]["content"] == self._prompt
        )
        return tuple(self.messages[:-1] if is_prompt_last else self.messages)

    def whole(self) -> tuple[Message, ...]:
        """Every message, where the list is itself a history and the prompt is elsewhere."""
        self._end_marks()
        self._end_reply()
        return tuple(self.messages)

    def _ends_with(self, role: str) -> bool:
        return bool(self.messages) and self.messages[-1]["role"] == role

    def _add_usual(self, message: Fields) -> bool:
        """A short cut for the commonest messages, which are a role and its text."""
        role, said = message.get("role"), message.get("content")
        if type(said) is not str or self._marks:
            return False
        if role == "assistant":
            self._replied.append(said)
        elif role == "user" and said and not said.isspace():
            self._heard, self._stand_in = True, ""
            self._say(without_media(said))
        else:
            return False
        return True

    def _add_user(self, message: Fields) -> None:
        self._heard, self._stand_in = True, ""
        if type(message.get("content")) is not str:
            self._add_results(results_in(message, whole=False))
            self.passages = attached_passages(parts_of(message)) or self.passages
        if (said := text_of(message)).strip():
            self._end_marks()
            self._say(without_media(said))
        elif mark := marks_of(message):
            self._add_mark(mark)
        elif self._replied and self._prompt and all(map(_is_blank, parts_of(message))):
            self._say(_NOTHING_SAID)

    def _add_stranger(self, speaker: str, said: str) -> None:
        """One of unknown role is the user if they open the talk. Others are quoted by name."""
        self._end_marks()
        if not self._heard or speaker == self._stand_in:
            self._heard, self._stand_in = True, speaker
            self._say(said)
        else:
            self._end_reply()
            self.messages.append({"role": "user", "content": f"{speaker}: {said}"})

    def _add_mark(self, mark: str) -> None:
        """Media beside the user's words adds nothing to the prompt."""
        self._end_reply()
        if self._marks or not self._ends_with("user") or self._prompt == _NOTHING_SAID:
            self._marks.append(mark)

    def _add_results(self, results: Sequence[Message]) -> None:
        for result in results:
            self._end_marks()
            self._end_reply()
            if "name" not in result and (name := self._names.get(result.get("tool_call_id", ""))):
                result["name"] = name
            self.messages.append(result)

    def _say(self, said: str) -> None:
        self._end_reply()
        self._prompt = said
        self.messages.append({"role": "user", "content": said})

    def _end_marks(self) -> None:
        if self._marks:
            self._say(" ".join(self._marks))
            self._marks = []

    def _end_reply(self) -> None:
        """One reply may be several items, as in the Responses API."""
        if not self._replied:
            return
        content = without_media("\n\n".join(filter(None, self._replied)))
        reply: Message = {"role": "assistant", "content": content}
        if self._calls:
            reply["tool_calls"] = self._calls
            self._names |= {call["id"]: call["name"] for call in self._calls if "id" in call}
        self.messages.append(reply)
        self._replied, self._calls = [], []


def speaker_of(message: Fields) -> str | None:
    """Like `role_of`, and also for the items and contents that state no role."""
    if role := role_of(message):
        return role
    if is_result_item(message):
        return "tool"
    if is_call_item(message) or text(message.get("type")) in ("reasoning", "thought"):
        return "assistant"
    return "user" if message.get("parts") is not None else None  # As in Gemini's contents.


def marks_of(message: Fields) -> str:
    """For a message that holds media and nothing else, such as a tool's result."""
    marks = [media_mark(part) for part in parts_of(message) if not _is_blank(part)]
    marks += ["[image]"] * len(items(message.get("images")))  # Ollama's are beside the content.
    return " ".join(marks) if all(marks) else ""


def _is_blank(part: object) -> bool:
    if part is None or is_a(part, str):
        return not text(part).strip()
    block = fields_of(part)
    if block.get("cachePoint") is not None:  # Bedrock's note to its cache.
        return True
    is_text = text(block.get("type")) in ("text", "input_text") or block.get("text") is not None
    return is_text and not visible_text([part]).strip() and not media_mark(part)
