"""Decides from its name and value whether a variable, an option or an argument is a secret."""

import os
import re

# Names are matched in the form `_API_KEY_`.
_PASSWORD = re.compile(r"(PASSWORD|PASSWD|PASSPHRASE)S?_|_PWD_|_PASS_$")
_CREDENTIAL = re.compile(
    r"(PASSWORD|PASSWD|PASSPHRASE|SECRET|CREDENTIAL)S?_|_AUTHORIZATION_|(API|ACCESS|AUTH)_?TOKEN_"
    r"|(API|ACCESS|SECRET|PRIVATE|LICEN[CS]E|SIGNING|ENCRYPTION|MASTER|ACCOUNT|DEPLOY|SSH)_?KEY_"
)
_MAYBE_SECRET = re.compile(r"TOKEN_|_(KEY|PW)_(\d+_)?$|_(AUTH|CREDS|PAT|COOKIE|WEBHOOK)_")
# Names such as TOKEN_FILE or KEY_LENGTH describe a secret, and do not hold one.
_DESCRIPTION = re.compile(
    r"_(FILE|PATH|DIR|SOCK|NAME|USER|USERNAME|TYPE|MODE|METHOD|MANAGER|BACKENDS?|PROVIDER|STDIN)_$"
    r"|_(LEN|LENGTH|SIZE|COUNT|LIMIT|IDS|SHAPE|DTYPE|DIMS?|LAYOUT|EMBEDDINGS?|INDEX|MASK)_$|__SECRET_$"
)
_SWITCH = re.compile(r"^_(NO|USE|ASK|SKIP)_")
_OTHER_SENSE = re.compile(
    r"_(PUBLIC|CACHE|SORT|DISPATCH|CONFIG|STEP|JOB|PROJECT|METRIC|LABEL|INPUT|OUTPUT|GROUP|DICT)_KEY_"
    r"|_(PAD|EOS|BOS|UNK|MASK|CLS|SEP|START|END|STOP|SPECIAL|IMAGE|PER|NEXT|MAX|NUM)_TOKEN_"
    r"|(FORWARD|BACKWARD|GRAD|CUSTOM|COMPILER|GRAPH|FUSION|SINGLE|MULTI|FIRST|SECOND|ONE|TWO)_PASS_"
)

NOT_A_VALUE = re.compile(
    r"(?i:true|false|none|null|yes|no|on|off)|[01]|\*+|\$[A-Z_][A-Z0-9_]*|\$[a-z_]+|\$[{(].*|\{[\w.\[\]]*\}?|%s|"
)
"""Values that are never secret: a boolean, a mask, or a placeholder of the shell or of Python."""

_NUMBER = re.compile(r"-?\d{1,11}(\.\d+)?(e[+-]?\d+)?")
_SPECIAL_TOKEN = re.compile(r"\[[A-Z_]+\]|<[\w|/]+>")  # of a tokenizer
_PATH = re.compile(r"(~|\.{0,2})(/[a-z0-9_.-]+)+/?")
_PLAIN_WORDS = re.compile(r"[a-z]{,11}|[a-z]++\d{,2}([_.]([a-z]++\d{,2}|\d{1,2}))+")


def words_of(name: str) -> str:
    """`--api-key` and `apiKey` become `_API_KEY_`."""
    return f"_{re.sub(r'(?<=[a-z])(?=[A-Z])|[-.]', '_', name.lstrip('-')).upper()}_"


def is_secret_name(name: str) -> bool:
    words = words_of(name)
    if _DESCRIPTION.search(words) or (name.startswith("-") and _SWITCH.match(words)):
        return False
    if _CREDENTIAL.search(words):
        return True
    if _SWITCH.match(words) or _OTHER_SENSE.search(words):
        return False
    return _is_password(name) or bool(_MAYBE_SECRET.search(words)) or name.endswith(("LICENSE", "LICENCE"))


def is_secret(name: str, value: str) -> bool:
    """Whether a variable of this name, with this value, is a secret."""
    if not is_secret_name(name) or NOT_A_VALUE.fullmatch(value):
        return False
    if _is_password(name):
        return not (name in ("PWD", "pwd") and value.startswith("/"))  # the working directory
    if _NUMBER.fullmatch(value):  # a token's number in a vocabulary has at most six digits
        return _is_unmistakable(name) and value.isdecimal() and len(value) > 6
    if len(value) < 6 or _SPECIAL_TOKEN.fullmatch(value):
        return False
    # Path.exists would raise on a long value.
    return not (_PATH.fullmatch(value) or (value.startswith("/") and os.path.exists(value)))  # noqa: PTH110


def is_secret_argument(name: str, value: str, sign: str = "=") -> bool:
    """Like `is_secret`, but stricter: in options, code and prose, "key" or "token" is often no secret.

    `sign` is what stands between the name and the value.
    """
    if not is_secret(name, value):
        return False
    is_password = _is_password(name) and words_of(name) != "_PASS_"
    if not (_is_password(name) or _is_unmistakable(name)) and _PLAIN_WORDS.fullmatch(value):
        return False  # as in `--key length`
    if is_password and not sign.startswith(":"):
        return True
    if ":" not in sign and (name.isupper() or name.startswith("-")):
        return True
    first = re.split(r"[,\]]|-(?=\w+=)", value, maxsplit=1)[0]
    looks_random = (
        len(first) >= 16 or re.search(r"\d[A-Za-z]", first) or (is_password and re.search(r"\d", first))
    )
    is_ambiguous = words_of(name) in ("_KEY_", "_PASS_", "_PAT_") or _NUMBER.fullmatch(first)
    return bool(looks_random) and not is_ambiguous


def _is_password(name: str) -> bool:
    """In lowercase code, `pw` is more often a pointwise layer or a padding's width."""
    words = words_of(name)
    return bool(_PASSWORD.search(words)) or (words.endswith("_PW_") and (name.isupper() or name[0] == "-"))


def _is_unmistakable(name: str) -> bool:
    words = words_of(name)
    return "TOKEN_" in words or bool(_CREDENTIAL.search(words))
