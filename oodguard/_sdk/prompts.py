"""Finding the request among a function's arguments, and reading no other."""

import inspect
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from oodguard._sdk.owners import OwnerFinder
from oodguard._sdk.resent import RESENT, transcribe
from oodguard._trace.errors import InputError
from oodguard._trace.payloads.data import as_text
from oodguard._trace.payloads.fields import first, from_json, is_a, items
from oodguard._trace.payloads.messages import message_of, role_of
from oodguard._trace.payloads.passages import PASSAGE_NAMES, read_passages
from oodguard._trace.payloads.request import HISTORY_NAMES, Request, messages_in, read_request

_PROMPT_NAMES = (
    *("messages", "prompt", "user_prompt", "question", "query", "user_query", "user_message"),
    *("user_input", "message", "input", "inputs", "contents", "text", "q", "msg"),
)
# These name other things as well, such as a list of files, a web request or a chat so far.
_MAYBE_PASSAGES = (
    *("docs", "chunks", "nodes", "snippets", "sources", "search_results", "retrieved", "context"),
    *(
        f"{how}_{what}"
        for how in ("retrieved", "relevant", "context", "source")
        for what in ("docs", "documents", "chunks", "passages", "nodes", "context")
    ),
)
_PASSAGE_HINTS = frozenset(_MAYBE_PASSAGES)
_BESIDE_THE_PROMPT = {
    "system": "system",
    "system_prompt": "system",
    "instructions": "system",
    "model": "model",
    "modelId": "model",
    **{name: name for name in ("tools", "functions", "toolConfig", "previous_response_id")},
    **{name: name for name in PASSAGE_NAMES},
}
# Most functions take none of these, but only a model's name and its settings.
_NEIGHBOURS = frozenset({*_BESIDE_THE_PROMPT, *_MAYBE_PASSAGES, *HISTORY_NAMES}) - {"model"}
# Each is the prompt of a function that takes nothing likelier, such as one that summarises.
_LAST_GUESSES = (*HISTORY_NAMES, *PASSAGE_NAMES, "functions")
SENT_WITH_PROMPT = ("system", "history", "tools", "passages")
_NEVER_A_PROMPT = re.compile(
    r"^(self|cls|user|username|session|tenant|client|mode|persona|context|system.*|model.*)$"
    r"|(^|_)(id|key|apikey|token|secret|password|auth|authorization|credentials?|headers|url|email)$",
    re.IGNORECASE,
)
_SYSTEM = re.compile(r"sys(?:tem)?(?:_.*)?|instructions?")
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def read_prompt(value: object) -> Request | None:
    try:
        return read_request(value, RESENT)
    except ValueError:
        return None


def query_of(request: Request, passages: tuple[str, ...]) -> dict[str, Any]:
    """The fields that a check is given. `passages` are for a request that has none of its own."""
    sent = {name: getattr(request, name) for name in ("prompt", *SENT_WITH_PROMPT)}
    return sent | {"passages": request.passages or passages}


class PromptFinder:
    def __init__(self, function: Callable[..., Any], how: str | Callable[..., Any] | None) -> None:
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):  # Some built-in callables have no signature.
            parameters = [inspect.Parameter("kwargs", inspect.Parameter.VAR_KEYWORD)]
        names = [each.name for each in parameters]
        takes_any_name = any(each.kind is each.VAR_KEYWORD for each in parameters)
        if isinstance(how, str) and how not in names and not takes_any_name:
            raise InputError(f"watch(prompt={how!r}) names no parameter. There are: {names}.")
        if not (how is None or isinstance(how, str) or callable(how)):
            raise InputError("watch(prompt=...) takes a parameter's name, or a function.")
        self._extract = how if callable(how) else None
        self._positional = [each.name for each in parameters if each.kind in _POSITIONAL]
        self._prompt_names = [
            name
            for name in ((how,) if isinstance(how, str) else _PROMPT_NAMES)
            if takes_any_name or name in names
        ]
        self._may_guess = how is None and not set(names) & set(_PROMPT_NAMES)
        self._defaults = {
            each.name: each.default
            for each in parameters
            if each.default is not each.empty
            and (each.name in self._prompt_names or each.name in _BESIDE_THE_PROMPT)
        }
        self.takes_passages = not set(names).isdisjoint((*PASSAGE_NAMES, *_MAYBE_PASSAGES))
        holders = self._prompt_names if not self._may_guess else filter(_may_be_a_prompt, names)
        # In `chat(system, user)` the two are roles, and `user` is what was said.
        self._user_speaks = set(names).isdisjoint(_PROMPT_NAMES) and any(
            map(_SYSTEM.fullmatch, names)
        )
        said = how if isinstance(how, str) else "user" if self._user_speaks else None
        self.owners = OwnerFinder(parameters, self._positional, holders, said).find
        self._sole = (
            len(names) == 1
            and bool(self._positional)
            and not self._extract
            and (bool(self._prompt_names) or (_may_be_a_prompt(names[0]) and names != ["body"]))
        )

    def find(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Request | None:
        if self._sole and len(args) == 1 and not kwargs:
            return read_prompt(args[0])
        if self._extract:
            return read_prompt(self._extract(*args, **kwargs))
        named, candidates = self._candidates(args, kwargs)
        for value in candidates:
            if type(value) is str and not value.strip() and items(images := named.get("images")):
                value = {"images": images}  # As Ollama's `generate` takes them.
            if value is not None and (request := read_prompt(value)):
                return request if len(named) < 2 else _with_neighbours(request, named, value)
        return None

    def find_each(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], count: int
    ) -> list[Request | None]:
        """The requests of a batch of so many replies. Empty where no argument lists them."""
        named, candidates = self._candidates(args, kwargs)
        for value in [self._extract(*args, **kwargs)] if self._extract else candidates:
            if len(listed := items(value)) == count and not role_of(message_of(listed[0])):
                # A chain takes the variables of its template.
                found = (read_prompt(each) or read_prompt(as_text(each)) for each in listed)
                return [each and _with_neighbours(each, named, value) for each in found]
            if read_prompt(value):
                break
        return []

    def _candidates(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[dict[str, Any], list[Any]]:
        """The arguments by name, and those that may hold the prompt, the likeliest first."""
        named = self._defaults.copy()
        named.update(zip(self._positional, args, strict=False), **kwargs)
        candidates = [named[name] for name in self._prompt_names if name in named]
        if not candidates and self._may_guess:
            candidates = _guesses(named, args[len(self._positional) :])
            if self._user_speaks:
                candidates.append(named.get("user"))
        return named, candidates


def _guesses(named: dict[str, Any], unnamed: tuple[Any, ...]) -> list[Any]:
    names = [name for name in named if _may_be_a_prompt(name)]
    last = [name for name in names if name in _LAST_GUESSES or name in _MAYBE_PASSAGES]
    values = [*(named[name] for name in names if name not in last), *unnamed]
    values += [named[name] for name in last]
    if "body" in names and (sent := from_json(named["body"])) is not named["body"]:
        values.insert(0, sent)  # As boto3's `invoke_model` takes a request.
    # Other objects, such as a web framework's request body, are looked into last.
    return sorted(values, key=lambda value: not is_a(value, (str, list, tuple, dict)))


@lru_cache(maxsize=1024)
def _may_be_a_prompt(name: str) -> bool:
    return name in _LAST_GUESSES or not (_NEVER_A_PROMPT.search(name) or name in _BESIDE_THE_PROMPT)


def _with_neighbours(request: Request, named: dict[str, Any], prompt: object) -> Request:
    if type(model := named.get("model")) is str and model and not request.model:
        request = Request._make((*request[:2], model, *request[3:]))
    if _NEIGHBOURS.isdisjoint(named) and (model is None or request.model):
        return request
    given = {
        name: each
        for name, each in named.items()
        if each is not None and not (each is prompt and name in _LAST_GUESSES)
    }
    beside = {field: given[name] for name, field in _BESIDE_THE_PROMPT.items() if name in given}
    if beside and (found := read_prompt({"prompt": request.prompt, **beside})):
        request = Request._make(mine or its for mine, its in zip(request, found, strict=True))
    if not request.passages and not _PASSAGE_HINTS.isdisjoint(given):
        likely = (given[name] for name in _MAYBE_PASSAGES if given.get(name, prompt) is not prompt)
        request = request._replace(passages=next(filter(None, map(_if_passages, likely)), ()))
    if not request.history and (earlier := items(first(given, *HISTORY_NAMES))):
        history = transcribe(earlier, messages_in).whole()
        if history[-1:] == ({"role": "user", "content": request.prompt},):  # Added beforehand.
            history = history[:-1]
        request = request._replace(history=history)
    return request


def _if_passages(value: object) -> tuple[str, ...]:
    """Prose, or a list of documents. Not names, addresses or a chat's messages."""
    documents = [value] if is_a(value, str) else items(value)
    if not documents or role_of(message_of(documents[0])):
        return ()
    passages = read_passages(documents)
    return passages if any(" " in each or not each.isascii() for each in passages) else ()
