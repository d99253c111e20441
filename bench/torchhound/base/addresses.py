"""Finds the login in a URL: `user:password`, or a token. Unlike urllib, it allows any character there."""

import re
from urllib.parse import quote, unquote

_HOST = re.compile(r"@(?P<name>\[[0-9a-fA-F:]+\]|[\w.-]++)(?P<port>:\d++)?(?=(?P<path>/)|[?#'),;:\\`]|$)")
_FULL_HOST = re.compile(r"localhost|\[.*|(\d+\.){3}\d+|.*\.[a-zA-Z]{2,}\.?")
# Unlike `first.last`, these are never a user's name.
_CERTAIN_HOST = re.compile(r"localhost|.*\..*\..*|.*\.([a-z]{2}|com|org|net|edu|gov|dev|local|internal)")
_USUAL_PORT = re.compile(r"80|81|\d*443|\d*080|[3-9]000|[89]\d{3}")


def split_login(address: str) -> tuple[str, str]:
    """The address without its login, and the login."""
    scheme, separator, rest = address.partition("://")
    login = _login(scheme, rest)
    return (f"{scheme}{separator}{rest[len(login) + 1 :]}" if login else address), login


def split_revision(written: str) -> tuple[str, str] | None:
    """The two parts of `REPO@REV`. Both may hold an @, as in git@host:project@HEAD@{1}."""
    parts = re.fullmatch(r"(.+)@([^{:][^:]*)", split_login(written)[0])
    if parts and not re.fullmatch(r"[\w+]+://[^/]*", parts[1]):  # otherwise the @ ends a user's name
        return written.removesuffix(f"@{parts[2]}"), parts[2]
    # A revision such as feature/x looks like a host with a path, and what is before it like a password.
    repo, _, revision = written.rpartition("@")
    first, slash, _ = revision.partition("/")
    is_host = ":" in revision or (slash and _FULL_HOST.fullmatch(first))
    is_address = re.fullmatch(r"[\w+]+://[\w.-]+(:\d+)?/[^#]+", split_login(repo)[0])
    return (repo, revision) if revision and is_address and not is_host else None


def public_address(address: str) -> str:
    """The address without its login and its query, which may both hold a secret."""
    return re.sub(r"\?[^#]*", "", split_login(address)[0], count=1)


def encode_login(address: str) -> str:
    """The address with its login percent-encoded, so that other programs read it as we do."""
    bare, login = split_login(address)
    encoded = ":".join(quote(unquote(part), safe="") for part in login.split(":", 1))
    return bare.replace("://", f"://{encoded}@", 1) if login else address


def _login(scheme: str, rest: str) -> str:
    """The text before the host. A password may hold `/#?@` and `@REV` may follow, so the host is guessed."""
    authority = re.split(r"[/?#]", rest, maxsplit=1)[0]
    user, colon, password = authority.partition(":")
    if "@" not in rest or authority.startswith("["):
        return ""
    if not colon or ("@" in user and re.fullmatch(r"\d*", password)):  # there is no password
        return "" if scheme.endswith("ssh") else authority.rpartition("@")[0]
    hosts = [host for host in _HOST.finditer(rest, len(user)) if host["name"] != "refs"]
    full = [host for host in hosts if host["port"] or _FULL_HOST.fullmatch(host["name"])]
    if password.isdecimal():  # it is a port, unless a more likely host follows
        placed = [host for host in hosts if host["port"] or host["path"]]
        if rest.startswith("#", len(authority)):
            hosts = full or hosts
        elif _CERTAIN_HOST.fullmatch(user):
            hosts = []
        elif "." in user or _USUAL_PORT.fullmatch(password):
            hosts = [host for host in full if host["port"] or host["path"]]
        else:
            hosts = full or placed
    elif not hosts:
        return rest.rpartition("@")[0]
    else:
        hosts = full or hosts
    chosen = [host for host in hosts if host["path"]][-1:] or hosts[:1]
    return rest[: chosen[0].start()] if chosen else ""
