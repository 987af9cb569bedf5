"""What counts as a credential: a key known by its form, or a value known by what precedes it."""

import re
from collections.abc import Callable, Iterator

from oodguard._ingest.privacy import values
from oodguard._ingest.privacy.rule import WORD_START, Rule, Span


def _unlike_words(text: str, start: int, end: int) -> Iterator[Span]:
    """A random key nearly always has a digit or a capital past its start; a slug has neither."""
    if re.search(r"[0-9A-Z]", text[start + 1 : end]):
        yield start, end


def _literal(text: str, start: int, end: int) -> Iterator[Span]:
    if not values.is_stand_in(text[start:end]):
        yield start, end


def _in_a_url(text: str, start: int, end: int) -> Iterator[Span]:
    """`http://host:80/@ana` holds no password."""
    if not re.match(r"\d*/", text[start:end]):
        yield from _literal(text, start, end)


def _after(pattern: str, is_secret: Callable[[values.Value], bool]) -> Rule:
    return Rule(pattern, values.value_after(is_secret))


_QUOTE = r"""(?:\\{0,3}["'])"""

# Names, from the surest to the least sure.
_PASSWORD = (
    r"(?i:pass[ _-]?(?:word|phrase|code)|passwd|pwd|passwort|kennwort|mot de passe|contraseña"
    r"|senha|wachtwoord|пароль|密码|密碼|パスワード|비밀번호)"
)
_KEY = (
    r"(?:(?i:(?:api|access|secret|private|account|app|auth|master|signing|encryption|license)"
    r"[ _-]?key|(?:[_-]|client|app|api|jwt)secret|(?:access|auth|api|refresh)[_-]?token)|SECRET)"
)
_WHOSE = r"db|pg|ssh|sql|ftp|smtp|mail|admin|root|user|bind"
_PASS = rf"(?:(?:^|[^A-Za-z]|\\n)(?i:(?:{_WHOSE})?(?:pass|pw))|[a-z](?:Pass|Pw))"
_TOKEN = rf"(?:{_KEY}|(?i:secret|token)|_KEY)"
_VAGUE = r"(?:(?i:\bsecret|\bpsk|_auth|_cred(?:ential)?s?)|PASS(?:WORD)?_[A-Z]+)"
_PIN = r"\b(?:PIN|(?i:(?:my|the|your|new) pin|pin[ _-]?(?:code|number)))"

# What joins a name to its value: `_2 = `, `": `, Markdown's `:** `, YAML's `: |`, or `value:`.
_STAGE = r"(?i:_?[0-9]|_(?:base|prod|production|dev|test|staging|old|new|confirm|confirmation))?"
_OPERATOR = rf"(?:{_QUOTE}\]?|\*\*|`)?[ \t]*(?:=>|:=|[:=：])(?:\*\* )?[ \t]*"
_BLOCK = r": [|>]-?(?:\r?\n|\\n) +"
_ASSIGNED = rf"{_STAGE}(?:{_BLOCK}|{_OPERATOR}|{_QUOTE}?,?(?:\s|\\n)+{_QUOTE}?value{_QUOTE}?[:=] ?)"

_PREFIXED_KEYS = (
    r"(?:sk|gsk|xai|pplx)[-_][\w-]{20,}",
    r"[sr]k_(?:live|test)_\w{10,}",
    r"(?:AKIA|ASIA)[0-9A-Z]{16}\b",
    r"(?:gh[pousr]|github_pat|hf|npm|whsec)_\w{20,}",
    r"(?:glpat|pypi|xox[abeprs]|xapp)-[\w-]{16,}",
    r"(?:AIza|ya29\.|oodg_)[\w-]{30,}",
)
_BY_FORM = (
    *(Rule(rf"{WORD_START}(?P<secret>{key})", _unlike_words) for key in _PREFIXED_KEYS),
    Rule(rf"{WORD_START}(?P<secret>eyJ[\w-]{{8,}}\.[\w-]{{8,}}\.[\w-]*)"),
    Rule(r"-----BEGIN [A-Z ]*PRIVATE KEY(?s:.*?)(?:-----END [A-Z ]*-----|\z)"),
    Rule(rf"{WORD_START}(?i:bearer) +(?P<secret>[\w.~+/-]{{16,}}=*)", _unlike_words),
    Rule(rf"(?i:authorization){_OPERATOR}{_QUOTE}?(?i:basic) +(?P<secret>[\w+/]{{8,}}=*)"),
    Rule(r"hooks\.slack\.com/services/(?P<secret>[\w/]{20,})"),
    Rule(r"""://[^\s:/@"]*:(?P<secret>[^\s/"]+|[^\s@"]+)@""", _in_a_url),
    Rule(r"""\w:(?P<secret>[^\s:"]+)@(?:tcp|unix)\(""", _literal),
)

_IN_SETTINGS_AND_CODE = (
    _after(_PASSWORD + _ASSIGNED, values.is_password),
    _after(_KEY + _ASSIGNED, values.is_key),
    _after(_PASS + _ASSIGNED, values.is_pass),
    _after(rf"{_TOKEN}(?:{_ASSIGNED}| is:? )", values.is_token),
    _after(_VAGUE + _ASSIGNED, values.is_entry),
    Rule(rf"<[\w:]*(?:{_PASSWORD}|{_KEY})(?: [^<>]*)?>(?P<secret>[^<\n]+)</", _literal),
    _after(
        rf"(?:define|env|Property)\({_QUOTE}[\w.]*(?:{_PASSWORD}|{_KEY}|_PASS){_QUOTE}, ?",
        values.is_quoted,
    ),
    _after(
        rf"(?:auth ?= ?|BasicAuth|\.login|Credentials?)\({_QUOTE}[^\s,]*, ?"
        rf"|(?:getConnection|mysqli?(?:_connect)?|new PDO)\((?:[^\s,()]+, ?){{2}}"
        rf"|(?:set_?|with|\.){_PASSWORD}\(|ConvertTo-SecureString (?:-String )?",
        values.is_quoted,
    ),
    _after(
        r"(?i:(?:user|role|grant)\s[^;]*?(?:identified(?: with \w+)? by|password))\s+"
        r"|(?i:set password for \S+ ?= ?(?:password\()?)",
        values.is_quoted,
    ),
)

# A command's other arguments, which may go on over several lines.
_ARGUMENTS = r"\b(?:[^\n|;&]|\\\r?\n)*?[ \t]"
_CURL_USER = r"(?:-[A-Za-z]*[uU] ?|--(?:proxy-)?user[ =])"
_PASSWORD_FLAGS = {
    r"mysql\w*|mariadb[\w-]*|7z|rar": "-p",
    r"sshpass|mongo\w*|(?:docker|podman|az|oc|cf|helm registry) login": "-p ?",
    r"sqlcmd|bcp|zip|unzip|mosquitto_[ps]ub|ipmitool": "-P ?",
    r"redis-cli": "-a ",
    r"ldap\w+": "-w ",
    r"smbclient|rpcclient": r"-U ?[^\s%]+%",
    r"lftp": r"-u [^\s,]+,",
    r"https?": r"(?:-a|--auth) [^\s:]+:",
    r"mysqladmin": "password ",
    r"openssl": "pass:",
    r"htpasswd": r"-[a-zA-Z]*b[a-zA-Z]* \S+ \S+ ",
    r"curl": rf"""{_CURL_USER}[^\s:"']*:""",
}
_IN_COMMANDS = (
    *(
        _after(rf"{WORD_START}(?:{command}){_ARGUMENTS}{flag}", values.is_argument)
        for command, flag in _PASSWORD_FLAGS.items()
    ),
    Rule(
        rf"""curl{_ARGUMENTS}{_CURL_USER}{_QUOTE}[^\s:"']*:(?P<secret>[^"'\n]*[^"'\n\\])""",
        _literal,
    ),
    Rule(r"sqlplus \w+/(?P<secret>[^\s@]+)", _literal),
    _after(rf"{WORD_START}mysql\w*{_ARGUMENTS}-p ", values.is_misplaced),
    Rule(r"""echo ["']?(?P<secret>[^\s"']+)["']? ?\| ?sudo -S""", _literal),
    Rule(r"""echo ["']?\w+:(?P<secret>[^\s"']+)["']? ?\| ?(?:sudo )?chpasswd""", _literal),
    _after(rf"\s-[a-z-]*{_PASSWORD} |\s-(?:-|store|key)pass ", values.is_option),
    _after(r"(?:ENV \w*PASS(?:WORD)?|requirepass|rootpw|bindpw) ", values.is_option),
    _after(rf"\s--[a-z-]*{_TOKEN} ", values.is_token),
)

_MINE = r"(?i:(?:^|\b(?:my|our|your|his|her|their|the|mein|mon|mia?|minha)(?: [\w-]+){0,2} ))"
_WHICH = r"(?: (?:for|to|of|on)(?: [\w@.'-]+){1,4})?"
_IS = (
    r"(?i:(?:'s| is| was| (?:will|would|should) be| to| ist| lautet| est| es| é| è)"
    r"(?: now| still| just| (?:set|changed|reset) to)?(?::| -)? +(?:\*\*)?"
    r"|\s?(?:是|为|は|는)[:：]?\s?)"
)
_IN_PROSE = (
    _after(rf"(?:{_MINE}{_PASSWORD}|\b(?i:my (?:pass|pw))){_WHICH}{_IS}", values.is_told),
    _after(
        rf"(?i:\b(?:username|login) (?:\S+ and|\S*,|[^ao&\s]\S*|admin)) {_PASSWORD} "
        rf"|(?i:here(?: is|'s) my) {_PASSWORD} ",
        values.is_told,
    ),
    _after(
        rf"(?:{_PASSWORD}|\b(?:pw|(?i:my (?:pass|pw)))){_WHICH}(?:{_IS}| (?:[|-]|->) |[:,]?[ \t]+)",
        values.is_mentioned,
    ),
    _after(
        r"(?i:\b(?:user(?:name)?|login):? \S+ (?:/ |and )?pass "
        r"|\bcred(?:ential)?s(?::| are:?) [\w.@-]+(?::| ?/ ?))",
        values.is_mentioned,
    ),
    Rule(rf"(?m){_PASSWORD}(?::| is:?) ?\r?\n\s*(?P<secret>[^\s:=]+)\r?$", values.scrambled),
    Rule(
        r"""(?P<secret>[^\s"'`]+)["'`]? """
        rf"(?:as(?: the)?|(?:is|as) (?:my|our)(?: \w+)?) {_PASSWORD}",
        values.scrambled,
    ),
    Rule(
        rf"{_MINE}{_PASSWORD} is:? (?P<secret>[a-z]+(?: [a-z]+){{2,7}})(?:[.,;\n]|\z)",
        values.passphrase,
    ),
    Rule(rf"{_PIN}{_WHICH}(?:{_ASSIGNED}|{_IS}| ){_QUOTE}?(?P<secret>[0-9]{{4,8}})\b"),
)

CREDENTIALS = (*_BY_FORM, *_IN_SETTINGS_AND_CODE, *_IN_COMMANDS, *_IN_PROSE)
