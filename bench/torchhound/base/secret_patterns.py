"""Recognizes a secret by its name, its shape or its place in an address. Each search takes linear time."""

import re
from collections.abc import Iterator

from torchhound.base.addresses import split_login
from torchhound.base.secret_names import NOT_A_VALUE, is_secret, is_secret_argument, is_secret_name, words_of

Span = tuple[int, int]

_CODE = re.compile(r"[A-Za-z_][A-Za-z_.]*+[(\[](?!\w*+[)\]]\w)")
_CASE_PARAMETERS = re.compile(r"(?<=[\w ])\[[^\[\]\n]*+\]")
_RANDOM = re.compile(r"""["']?(?:[^\W_]{20}|(?=\w{,20}[A-Z])(?=\w{,20}[a-z])(?=\w{,20}\d)[^\W_]{10})""")

_ADDRESS = re.compile(r"://(?:(?!://)[^\s\"<>])*+")
# A password that holds a character which usually ends an address. What follows the colon is not a port.
_UNENCODED_LOGIN = re.compile(
    r"""://([\w.%+@-]{0,64}+:(?!\s|\d++[/\s"',.:;)>]|\$[{A-Z]|\{)((?:(?!://).){1,100}?))"""
    r"""@(?=[\w.-]{1,255}+(?:[/:?#\s'"`),;]|$))"""
)
_ARCHIVE_QUERY = re.compile(r"\.(?:whl|zip|tar\.gz|tgz)(\?[^#'`]*)")
_LONG_PARAMETER = re.compile(r"[?&](?:[\w.;-]*+=)?+([^&\\]{8,})")
_QUERY_NAME = re.compile(r"sig|(x-\w+-)?signature|jwt|access|code", re.IGNORECASE)

_GAP = r"(?:[ \t]|\\\r?\n)++"  # between two words of a command
_OPTION = r"""(?:-[A-Za-z]|--[a-z][a-z0-9-]*+)(?![^\s='"])"""
_NAME = re.compile(
    r"(?<![\w-])(?=[\w-]*?(?i:pa[st]|pw|token|secret|cred|key|auth|cookie|webhook|sig|jwt|licen|access|code))"
    rf"""(?P<name>[\w-]++)(?P<sign>=(?!=)| = |\\?["']?:(?!:) ?|(?P<gap>{_GAP})(?!{_OPTION}))"""
)
_UNQUOTED = r"""((?:[^\s"'`\\]|\\[^\s"n])*+)"""
# The first spelling is how shlex writes a quoted value inside a quoted command.
_VALUE = re.compile(rf"""'"'"'([^'\n]*+)'|\\"([^"\\\n]*+)\\"|"([^"\n]*+)"|'([^'\n]*+)'|["']?{_UNQUOTED}""")
_QUERY_VALUE = re.compile(r"""([^\s"'`&#<>\\]*+)""")
_HEADER_VALUE = re.compile(rf"""\\?["']?(?:(?i:Basic|Bearer|Token|Negotiate) +)?{_UNQUOTED}""")
# The last group that matched is the secret.
_SHAPES = re.compile(
    r"(?<![\w-])(?:(gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}|hf_[A-Za-z0-9]{30,}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}\b|xox[abeprs]-[\w-]{10,}|sk-[\w-]{32,}|pypi-AgE[\w-]{20,}|AIza[\w-]{35}"
    r"|eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*)"
    r"|hooks\.slack\.com/services/([\w/]+)|Bearer ([\w.~+/=-]{16,})"
    r"|(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:[\w+/=\s]|\\n)*+"
    r"(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?))"
)
_ARGUMENTS = rf"{_GAP}(?:(?![;|&])[^\s\\]{{1,200}}+{_GAP}){{0,24}}?"
_USER = r"[\w.@-]{1,64}+:(?!//)"
_PASSWORD = r"""(?:'([^'\n]++)'|"([^"\n]++)"|["']?([^\s"']++))"""
_LOGIN = rf"""(?:'{_USER}([^'\n]++)'|"{_USER}([^"\n]++)"|["']?{_USER}{_PASSWORD})"""
# Where well-known programs take a password.
_COMMANDS = [
    re.compile(rf"(?<![\w-]){pattern}")
    for pattern in (
        rf"(?:-[sSfLkvi]{{0,6}}u|--user|--proxy-user)(?:=|{_GAP})(?![\w.@-]{{1,64}}+:\d++(?!\S)){_LOGIN}",
        rf"curl{_ARGUMENTS}(?:--user|--proxy-user|-[a-zA-Z]{{0,6}}?[uU])(?:{_GAP})?{_LOGIN}",
        rf"""(?:curl|wget){_ARGUMENTS}["']?{_USER}(\S{{1,200}})@[\w.-]""",
        rf"sshpass{_GAP}(?:-v{_GAP})?-p(?:{_GAP})?{_PASSWORD}",
        rf"(?:mysql|mariadb)[\w-]{{0,8}}{_ARGUMENTS}-p{_PASSWORD}",
        rf"(?:login|mongo\w{{0,8}}){_ARGUMENTS}-p{_GAP}{_PASSWORD}",
        rf"(?:redis|valkey)-(?:cli|benchmark){_ARGUMENTS}-a{_GAP}{_PASSWORD}",
    )
]


def find_secrets(text: str, is_name: bool = False) -> Iterator[Span]:
    """The start and end of each secret in a text. The spans may overlap.

    In the name of a case or a series, only addresses and tokens of a well-known shape count.
    """
    yield from _in_addresses(text)
    yield from _named_values(text, is_name)
    for pattern in (_SHAPES,) if is_name else (_SHAPES, *_COMMANDS):
        for found in pattern.finditer(text):
            start, end = found.span(found.lastindex or 0)
            if not NOT_A_VALUE.fullmatch(_value_at(text, start, end)):
                yield start, end


def _value_at(text: str, start: int, end: int) -> str:
    """The text in a span. A leading `$` in single quotes is dropped, because it starts no shell variable."""
    value = text[start:end]
    is_literal = text.endswith("'", 0, start) and re.fullmatch(r"\$\w+", value)
    return value[1:] if is_literal and not (value.isupper() and is_secret_name(value[1:])) else value


def _in_addresses(text: str) -> Iterator[Span]:
    for address in _ADDRESS.finditer(text):
        login = split_login(text[max(address.start() - len("ssh"), 0) : address.end()])[1]
        user, _, password = login.partition(":")
        if not NOT_A_VALUE.fullmatch(password or user):
            start = address.start() + len("://")
            yield start, start + len(login)
        if query := _ARCHIVE_QUERY.search(text, *address.span()):  # any parameter may be a token
            for found in _LONG_PARAMETER.finditer(text, *query.span(1)):
                if not NOT_A_VALUE.fullmatch(value := found[1].rstrip(".,:;)]")):
                    yield found.start(1), found.start(1) + len(value)
    for found in _UNENCODED_LOGIN.finditer(text):
        if re.search(r'[\s"<>]', found[2]) and not NOT_A_VALUE.fullmatch(found[2].strip('"')):
            yield found.span(1)


def _named_values(text: str, only_queries: bool) -> Iterator[Span]:
    """Secrets written as `NAME=value`, `"name": "value"` or `--name value`, or in a query or a header."""
    position = 0
    brackets, parameters = _CASE_PARAMETERS.finditer(text), (0, 0)
    while found := _NAME.search(text, position):
        name, sign, position = found["name"], found["sign"], found.end()
        in_query = sign == "=" and text.endswith(("?", "&", "&amp;"), 0, found.start())
        if not (is_secret_name(name) or (in_query and _QUERY_NAME.fullmatch(name))):
            continue
        if (found["gap"] and not name.startswith("-")) or (only_queries and not in_query):
            continue
        while parameters[1] <= found.start():
            parameters = next((each.span() for each in brackets), (len(text), len(text)))
        in_case_name = parameters[0] < found.start() and sign == "=" and name[0] != "-" and not name.isupper()
        if in_case_name and not (in_query or "PASSW" in name.upper() or _RANDOM.match(text, position)):
            continue  # as in `decode[token=bos_id1]`
        is_header = words_of(name).endswith("_AUTHORIZATION_")
        written = (_QUERY_VALUE if in_query else _HEADER_VALUE if is_header else _VALUE).match(text, position)
        assert written
        start, position = written.span(written.lastindex or 0)
        value = text[start:position]
        is_variable = name.isupper() and sign == "="
        if position == written.end():  # there are no quotes, so a sentence or a list may go on
            is_code = not (is_variable or in_query or name.startswith("-")) and _CODE.match(value)
            value = "" if is_code else value.rstrip(".,:;)]}")
        end = start + len(value)
        value = _value_at(text, start, end)
        if in_query:
            is_found = not NOT_A_VALUE.fullmatch(value)
        else:
            is_found = is_secret(name, value) if is_variable else is_secret_argument(name, value, sign)
        if is_found:
            yield start, end
