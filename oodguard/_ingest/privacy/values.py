"""Reads the value after a name such as `password`, and tells a secret from code and from prose."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from oodguard._ingest.privacy.rule import Confirm, Span

# A bare value is judged by its start, or a text of nothing but names would take quadratic time.
_JUDGED = 300
# About a short function: how far back the definition of a variable is looked for.
_SCOPE = 600

_QUOTED = re.compile(
    r"""
      [bfru]? (\\{0,3}["'`])  # With backslashes, in JSON that is kept as text.
        (?P<plain>[^"'`\\\n]* (?:(?!\1) (?:\\.|["'`]) [^"'`\\\n]*){0,300}) \1
    | [“‘„«「] (?P<typeset>[^”’“»」\n]{0,300}) [”’“»」]
    | \{ (?P<odbc>[^{};\n]*;[^{}\n]*) \}
    """,
    re.VERBOSE,
)
_OPENING = re.compile(r"""\\{0,3}["'`]""")
# In `input("Password: ").strip()`, the quote closes a string.
_CLOSING = re.compile(r"""\\{0,3}["'`](?:[),;+.\]}]{0,4}(?:\s|\Z)|\)\.\w+\(|[,+][\w.]{1,40}\W? )""")
_CHARACTER = r"""(?:[^\s"'`\\<\u3000-\u9fff\uff00-\uffef]|["'`](?=\w)|<(?!/)|\\\\|\\(?![nrt"']))"""
_NEXT_SETTING = r"(?!;[A-Za-z][\w ]{2,30}=)"
_BARE = re.compile(rf"(?:{_NEXT_SETTING}{_CHARACTER})*")
_IN_A_QUERY = re.compile(rf"(?:{_NEXT_SETTING}(?![&,][A-Za-z_]\w{{0,30}}=){_CHARACTER})*")
_REST_OF_A_LONG_ONE = re.compile(r"""[^\s"'\\]*""")
_IN_A_CONNECTION_STRING = re.compile(r"""[^\s;"'=\\]+(?: [^\s;"'=\\]+){1,5}(?=;)""")
_LINE_END = re.compile(r"""[;,]?[ \t]*(?:[\r\n#"']|\\[nr"]|\Z)""")

# A variable, a template's hole or a mask.
_STAND_IN = re.compile(
    r"""
      \$[A-Z_]+\d? | \$[a-z_]+(?:[A-Z][a-z]+)* | \$\d | \$\([a-z].* | %\w+%  # A shell's or PHP's
    | \$?\{\{.* | \$\{[\w.]+(?::?[-?].*)?\}? | \{(?:\d|[A-Za-z_.]*(?:[!\[].*)?)\} | %(?:\(\w+\))?s
    | <[A-Za-z_ -]+>? | :[a-z_]+ | (?i:your[_ -][a-z_ -]+)
    | [*xX•.?_-]+ | \W{0,2}
    """,
    re.VERBOSE,
)
_EXPRESSION = re.compile(
    r"""
      (?: [A-Za-z_]{3,} | [A-Za-z_$][^\W_]*(?:[._]|::|->)[\w.:>-]* | [a-z]+\d+[a-z]* )
        [(\[<] [\w.,:=()\[\]<>+*'"-]*                                         # A call or an index
    | [(\[{] [A-Za-z_.'"()$]*                                                  # A collection
    | [A-Za-z.]+(?:Str|String|Field|Input)                                     # A type
    | \$?(?:self|this|req|request|args|config|settings|os|process)(?:\.|->).+ # An attribute
    """,
    re.VERBOSE,
)
_VARIABLE = re.compile(r"[A-Za-z]*(?:[_.]+[A-Za-z]+)+|[a-z]+(?:[A-Z][a-z]+)+|(?:\w+\.)+[A-Z]\w+")
_PARAMETERS = re.compile(r"(?:def|function) \w+\(([^()]*)")
_OPERATION = re.compile(r" (?:[+*%]|\|\||\?\??) ")
_SAME_CLAUSE = re.compile(
    r" (?:>|(?:the|an?|these|those|your|of|only|characters|digits|letters|[a-z]{3,}(?:ed|ly))\b)"
)
_NAMED_ALIKE = re.compile(r"(?i)pass|pw|secret|key|token|cred|auth")
_WORD = re.compile(r"[^\W\d_]?[a-zß-ÿа-я]*(?:['’/-][a-z]+)*|[A-Z]+")
_OWN = re.compile(r"(?i)\b(?:my|our|mein|mon|mia?|minha)\b")
_SECOND_WORD = re.compile(r"\w (?i:pass|pw)\W+\Z")
_CHANGED = re.compile(r"(?i)chang|set|updat|switch")
_TERM = re.compile(
    r"(?i)\d+\+?-?(?:bit|char|digit|letter|word)|(?:sha|md|aes|utf|base|oauth|argon|pbkdf)-?\d"
)
_PATH = re.compile(r"(?:~?/|\./|[A-Z]:\\)[\w./\\-]*")

_KEYWORDS = frozenset(
    """true false none null nil undefined yes no on off str string bytes text int bool boolean any
    optional required varchar char await new not lambda function value
    """.split()  # noqa: SIM905
)
_FUNCTION_WORDS = frozenset(
    """a an the is are was were be been not no never to of in on at by for from with without as and
    or but so if when because that this it its my your our their too very just still always also
    now only more less than what where which about like even over under much quite rather
    already again there here something anything nothing another either neither enough between
    often sometimes somehow somewhat almost first least characters digits
    """.split()  # noqa: SIM905
)
# What is said of a password, where a word's ending does not show it.
_STATES = frozenset(
    """wrong right correct incorrect valid invalid weak strong weaker stronger secure insecure safe
    unsafe short long shorter longer simple complex easy hard empty blank lost forgotten stolen
    hidden known unknown shown given taken written broken chosen reset set sent kept same
    similar different unique random secret private public present important sufficient
    case-sensitive temporary mandatory necessary optional common default plain plaintext good
    bad fine okay old new below above somewhere unclear ready gone access login change protect
    unlock verify stuck
    """.split()  # noqa: SIM905
)
_ENDINGS = ("ed", "ing", "ly", "able", "ible", "ive", "ical", "ial", "ous", "less")


@dataclass(frozen=True, slots=True)
class Value:
    name: str
    """With what joins it to the value, as in `PASSWORD=`."""
    text: str
    is_quoted: bool
    before: str
    after: str
    """A little of what is around them."""
    is_defined: bool = False
    """As a variable, by the code above it."""

    @property
    def is_setting(self) -> bool:
        """As in an env file, a connection string or a URL, and unlike a function's argument."""
        is_tight = self.name.endswith("=") and not self.name.endswith(" =")
        return is_tight and (self.name.isupper() or not self.after.startswith((",", ")")))

    @property
    def is_code(self) -> bool:
        if self.is_quoted:
            return False
        if self.text.lower() in _KEYWORDS or _EXPRESSION.fullmatch(self.text):
            return True
        is_variable = _VARIABLE.fullmatch(self.text) and _NAMED_ALIKE.search(self.text)
        is_operand = self.text.isidentifier() and _OPERATION.match(self.after) and "=" in self.name
        is_namesake = self.text.lower() in ("password", self.name.lower().strip(" :=\"'"))
        is_name = is_variable or is_operand or is_namesake or self.is_defined
        return bool(is_name) and not self.is_setting

    @property
    def is_data(self) -> bool:
        """As in JSON, YAML or an INI file."""
        is_entry = self.name.endswith(": ") or (self.name.endswith(" = ") and self.name.isupper())
        return self.is_quoted or bool(is_entry and _LINE_END.match(self.after))

    @property
    def ends_a_clause(self) -> bool:
        """Unlike the next word in "the password is first hashed" or "Password: follow the link"."""
        return not _SAME_CLAUSE.match(self.after)

    @property
    def is_word(self) -> bool:
        return bool(_WORD.fullmatch(self.text.rstrip(".!?:")))

    @property
    def is_scrambled(self) -> bool:
        """No word or number is written so."""
        has_letter = re.search(r"[A-Za-z]", self.text)
        return bool(has_letter and re.search(r"[\d@#$%^&]|[!*+=?~]\w", self.text))


def value_after(is_secret: Callable[[Value], bool]) -> Confirm:
    """For a rule whose pattern ends where the value begins."""

    def confirm(text: str, name_start: int, at: int) -> Iterator[Span]:
        name = text[name_start:at]
        start, end, is_quoted = _read(text, name, at)
        around = text[max(0, name_start - 20) : name_start], text[end : end + 20]
        judged = text[start:end][:_JUDGED]
        above = text[max(0, name_start - _SCOPE) : name_start]
        is_defined = "=" in name and judged.isidentifier() and _defines(above, judged)
        value = Value(name, judged, is_quoted, *around, is_defined)
        if not is_stand_in(value.text) and is_secret(value):
            rest = (
                not is_quoted
                and end - start > _JUDGED - 10
                and _REST_OF_A_LONG_ONE.match(text, end)
            )
            yield start, rest.end() if rest else end

    return confirm


def is_stand_in(text: str) -> bool:
    return bool(_STAND_IN.fullmatch(text))


def is_quoted(value: Value) -> bool:
    return value.is_quoted


def is_password(value: Value) -> bool:
    if value.is_code or (value.name.endswith("PWD=") and _PATH.fullmatch(value.text)):
        return False
    if value.is_quoted or value.is_setting:
        return True
    if value.is_word:
        is_odd = len(value.text) >= 6 and not _is_ordinary(value.text)
        return value.is_data or (is_odd and value.ends_a_clause)
    return len(value.text) >= 4


def is_pass(value: Value) -> bool:
    """`pass` is also a word of exams, compilers and trains."""
    if len(value.text) < 4 or not is_password(value):
        return False
    if value.is_scrambled or value.is_setting:
        return True
    is_plain = value.text.isdigit() or (value.is_word and not _is_ordinary(value.text))
    is_named = value.is_data and is_plain
    return is_named and not _SECOND_WORD.search(value.before + value.name)


def is_key(value: Value) -> bool:
    if value.is_code or (_PATH.fullmatch(value.text) and not value.is_scrambled):
        return False
    if value.is_setting and value.name.isupper():
        return len(value.text) >= 6
    names_a_key = _VARIABLE.fullmatch(value.text) and _NAMED_ALIKE.search(value.text)
    is_stated = (value.is_data or value.is_setting) and not names_a_key
    return (len(value.text) >= 8 and is_stated) or is_token(value) or is_entry(value)


def is_entry(value: Value) -> bool:
    """Under a name that says little, as `REDIS_AUTH` and `PASSWORD_SALT` do."""
    is_address = "://" in value.text or _PATH.fullmatch(value.text)
    is_stated = (value.is_data or value.is_setting) and " " not in value.text
    return is_stated and not is_address and _is_unlike_words(value)


def is_token(value: Value) -> bool:
    """Parsers and models have tokens too, and riddles have secrets."""
    is_one_word = " " not in value.text and "://" not in value.text
    is_random = len(value.text) >= 12 and is_one_word and re.search(r"\d", value.text)
    return bool(is_random) and not value.is_code


def is_argument(value: Value) -> bool:
    """It is not the next option, the ports of a container, or a manual's word for it."""
    return not re.fullmatch(r"-.*|\d+:\d+|ort|(?:option|flag|argument|switch)s?", value.text)


def is_option(value: Value) -> bool:
    """After `--password `, which a manual may follow with "PASSWORD"."""
    is_manual = re.fullmatch(r"[A-Z_]+", value.text)
    return is_argument(value) and not is_manual and not _is_ordinary(value.text)


def is_told(value: Value) -> bool:
    """After "my password is", where even a plain word is the secret unless it describes one."""
    if is_mentioned(value):
        return True
    word = value.text.rstrip("!?:")
    # "I use my password to download it", but "I changed my password to swordfish".
    is_purpose = value.name.endswith(" to ") and not _CHANGED.search(value.before + value.name)
    is_plain = len(word) >= 5 and word[0].isalpha() and not value.is_code
    if not (value.ends_a_clause or _OWN.search(value.before + value.name)):
        return False
    # An adverb would be followed by what it qualifies, and "butterfly" need not be.
    is_no_adverb = word.endswith("ly") and not re.match(r" (?!and|but)\w", value.after)
    return is_plain and not is_purpose and (is_no_adverb or not _is_ordinary(word))


def is_mentioned(value: Value) -> bool:
    """After a bare "password", as in "log in with password hunter22"."""
    if value.is_quoted and not value.name.endswith(("d ", ": ")):
        return True
    if value.text.rstrip("!?").isdigit():
        return len(value.text) >= 4 and not re.match(r" (?:char|digit|bit|times)", value.after)
    return _is_unlike_words(value)


def is_misplaced(value: Value) -> bool:
    """After `mysql -p `, which takes a database's name there, though many give it the password."""
    return is_argument(value) and is_mentioned(value) and not re.search(r"[_.-]", value.text)


def scrambled(text: str, start: int, end: int) -> Iterator[Span]:
    """The candidate is a word that may be a password, with little around it to say so."""
    if is_mentioned(Value("", text[start:end][:_JUDGED], is_quoted=False, before="", after="")):
        yield start, end


def passphrase(text: str, start: int, end: int) -> Iterator[Span]:
    """The candidate is a run of words, which is a secret if it is no part of a sentence."""
    words = text[start:end].split()
    if _FUNCTION_WORDS.isdisjoint(words) and not words[0].endswith(_ENDINGS):
        yield start, end


def _is_unlike_words(value: Value) -> bool:
    is_term = _TERM.match(value.text)
    return len(value.text) >= 6 and value.is_scrambled and not value.is_code and not is_term


def _defines(code: str, name: str) -> bool:
    definitions = (f" {name} = ", f"\n{name} = ", f"for {name} in ")
    return any(each in f"\n{code}" for each in definitions) or (
        "(" in code and name in re.findall(r"\w+", " ".join(_PARAMETERS.findall(code)))
    )


def _is_ordinary(word: str) -> bool:
    word = word.lower().rstrip(".!?:")
    return word in _FUNCTION_WORDS or word in _STATES or word.endswith(_ENDINGS)


def _read(text: str, name: str, at: int) -> tuple[int, int, bool]:
    """The value's ends, and whether it is in quotes."""
    if _CLOSING.match(text, at):
        return at, at, False
    if quoted := _QUOTED.match(text, at):
        return *quoted.span(quoted.lastgroup or 0), True
    if opening := _OPENING.match(text, at):
        at = opening.end()
    is_tight, limit = name.endswith("="), at + _JUDGED
    if is_tight and name[0].isupper() and (words := _IN_A_CONNECTION_STRING.match(text, at, limit)):
        return at, words.end(), False
    bare = (_IN_A_QUERY if is_tight and name.islower() else _BARE).match(text, at, limit)
    return at, at + len(_without_punctuation(bare[0] if bare else "")), False


def _without_punctuation(value: str) -> str:
    """Less the end of the sentence, the statement or the brackets that it stands in."""
    value = value.rstrip(".,;").removesuffix(":" if value.endswith("):") else "")
    for opening, closing in ("()", "{}", "[]") * 2:
        if value.count(closing) > value.count(opening):
            value = value.removesuffix(closing)
    return value.removesuffix("**").rstrip(".,;")
