"""Keeps secrets out of text that is stored or shown, and torchhound's own credentials out of users' code."""

import base64
import functools
import json
import os
import re
from collections.abc import Container, Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from torchhound.base.addresses import split_login
from torchhound.base.secret_names import is_secret
from torchhound.base.secret_patterns import find_secrets

MASK = "***"
PASS_PREFIX = "TORCHHOUND_PASS_"
"""Cases, builds and commands get the variable TORCHHOUND_PASS_NAME as NAME."""

# The store's credentials, GitHub's, and Airflow's with its access to the cluster.
_OUR_CREDENTIALS = re.compile(
    r"AWS_(ACCESS_KEY|SECRET_|SESSION_TOKEN|SECURITY_TOKEN|WEB_IDENTITY_|ROLE_|CONTAINER_|SHARED_CRED).*"
    r"|(GITHUB|GH)_(ENTERPRISE_)?TOKEN|_?AIRFLOW_(?!HOME$).*|KUBECONFIG"
)
# A value is masked wherever it appears, so one that is short or an everyday word would damage other text.
_SHORTEST_VALUE = 6
_EVERYDAY_WORDS = {
    "airflow",
    "default",
    "disabled",
    "enabled",
    "example",
    "nightly",
    "password",
    "postgres",
    "pytorch",
    "secret",
    "testing",
    "torchhound",
}
_MOST_PASSES = 8
_SHORT_TEXT = 200
_NAME_KEYS = frozenset({"case", "cases", "series", "metric"})

_remembered: dict[tuple[str, str], None] = {}  # an ordered set of names with their values


def scrub(text: str, is_name: bool = False) -> str:
    """The text with every secret masked. Call it before cutting text, or part of a secret may be left.

    In a case's name (`is_name`), only known values, secrets in URLs and well-known tokens are masked.
    """
    for _ in range(_MOST_PASSES):  # a mask can reveal the start of a name that was joined to a secret
        before, text = text, _mask_once(text, is_name)
        if text == before:
            break
    return text


def scrub_data(data: Any, verbatim: Container[str] = (), is_name: bool = False) -> Any:
    """JSON data with each string scrubbed, except under the keys in `verbatim`."""
    if isinstance(data, str):
        return scrub(data, is_name)
    if isinstance(data, list | tuple):
        return [each if isinstance(each, float) else scrub_data(each, verbatim, is_name) for each in data]
    if isinstance(data, dict):
        return {
            key: each if key in verbatim else scrub_data(each, verbatim, key in _NAME_KEYS)
            for key, each in data.items()
        }
    return data


def holds_secret(name: str, value: str) -> bool:
    """Whether a variable is a secret, or has one inside."""
    return is_secret(name, value) or scrub(value) != value


def remember(variables: Mapping[str, str]) -> None:
    """Mask the secrets in these settings or arguments from now on, like those in environment variables."""
    for item in variables.items():
        _remembered.pop(item, None)
        _remembered[item] = None


def remembered_login(address: str) -> str:
    """The latest login that this process was given for an address. The store never holds one."""
    given = (split_login(value) for _, value in reversed(_remembered))
    return next((login for bare, login in given if login and bare == address), "")


def known_secrets() -> set[str]:
    """The secret values in the environment, and in what was passed to `remember`."""
    return {
        secret
        for name, value in (*os.environ.items(), *_remembered)
        for secret in _secrets_in(name, value)
        if len(secret) >= _SHORTEST_VALUE and secret.lower() not in _EVERYDAY_WORDS
    }


def inherited_variables() -> dict[str, str]:
    """The environment for cases, builds and commands: this process's, without torchhound's credentials."""
    kept, passed = {}, {}
    for name, value in os.environ.items():
        is_secret_setting = name.startswith("TORCHHOUND_") and holds_secret(name, value)
        if name.startswith(PASS_PREFIX):
            passed[name.removeprefix(PASS_PREFIX)] = value
        elif not (is_secret_setting or _OUR_CREDENTIALS.fullmatch(name)):
            kept[name] = value
    return kept | passed


def _mask_once(text: str, is_name: bool) -> str:
    spans = list((_in_short_text if len(text) <= _SHORT_TEXT else find_secrets)(text, is_name))
    if known := _known(_variables_now()):
        spans += (found.span() for found in known.finditer(text))
    pieces: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if start > position or not pieces:
            pieces += [text[position:start], MASK]
        position = max(position, end)
    return "".join([*pieces, text[position:]])


@functools.lru_cache(maxsize=1 << 14)
def _in_short_text(text: str, is_name: bool) -> tuple[tuple[int, int], ...]:
    """A page masks thousands of short texts, and most of them more than once."""
    return tuple(find_secrets(text, is_name))


def _secrets_in(name: str, value: str) -> Iterator[str]:
    if name.startswith("AIRFLOW_CONN_") or is_secret(name, value):
        yield value.strip()
        yield from (line for line in value.splitlines() if len(line) >= 20)  # of a key file
    for start, end in find_secrets(value):
        secret = value[start:end]
        if value.endswith("://", 0, start):
            user, _, password = secret.partition(":")
            yield from (password, unquote(password), user if len(user) >= 20 else "")
            yield base64.b64encode(unquote(secret).encode(errors="replace")).decode() if password else ""
        else:
            yield from (secret, unquote(secret))


def _variables_now() -> tuple[object, ...]:
    """A cache key for the environment. It uses the raw bytes, because decoding them is slow."""
    raw = vars(os.environ).get("_data", os.environ)
    return (*raw, *raw.values(), *_remembered)


@functools.lru_cache(maxsize=1)
def _known(_variables: tuple[object, ...]) -> re.Pattern[str] | None:
    """Matches the known secrets, also as an address, JSON or Python's `repr` spells them."""
    spellings = set()
    for secret in known_secrets():
        raw = secret.encode(errors="replace")
        spellings |= {secret, quote(raw), quote(raw, safe=""), quote_plus(raw)}
        spellings |= {json.dumps(secret)[1:-1], repr(secret)[1:-1]}
    patterns = map(_pattern_of, sorted(spellings, key=len, reverse=True))
    return re.compile("|".join(patterns)) if spellings else None


def _pattern_of(secret: str) -> str:
    """A short secret matches only as a whole word, and never as a part of a dotted module name."""
    if len(secret) >= 10:
        return re.escape(secret)
    alone = rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])"
    return rf"(?<!\w\.){alone}(?!\.\w)" if re.fullmatch("[a-z]+", secret) else alone
