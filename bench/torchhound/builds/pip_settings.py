"""The user's pip settings, translated for uv, which does not read them.

Run as a script, this executes its arguments under the translation. The Makefile does that before anything is
installed, so the module imports only the standard library.
"""

import ast
import functools
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

# Weakest first, as pip ranks them.
_SECTIONS = ("global", "install", ":env:")
_SOURCES = (
    *("index-url", "extra-index-url", "find-links", "no-index"),
    *("trusted-host", "cert", "client-cert", "proxy"),
)


@functools.cache
def pip_settings() -> dict[str, str]:
    """What `pip install` would use, from its files and its variables."""
    listing = subprocess.run(
        [sys.executable, "-m", "pip", "config", "list"],
        env={**os.environ, "PIP_QUIET": "0"},
        capture_output=True,
        text=True,
    )
    if listing.returncode:
        raise OSError("pip cannot read its settings. `pip config list` says why.")
    entries = [line.partition("=") for line in listing.stdout.splitlines()]
    return {
        key.removeprefix(f"{section}."): ast.literal_eval(value)
        for section in _SECTIONS
        for key, _, value in entries
        if key.startswith(f"{section}.")
    }


def pip_variables(settings: Mapping[str, str]) -> dict[str, str]:
    """Variables that make pip's other commands look where `pip install` would."""
    return {f"PIP_{key.upper().replace('-', '_')}": settings[key] for key in _SOURCES if key in settings}


def uv_variables(settings: Mapping[str, str]) -> dict[str, str]:
    """Variables that make uv look where pip would. Unlike arguments, they keep passwords out of `ps`."""
    links = map(os.path.expanduser, settings.get("find-links", "").split())
    variables = {
        "UV_DEFAULT_INDEX": settings.get("index-url"),
        "UV_INDEX": " ".join(filter(_exists, settings.get("extra-index-url", "").split())),
        "UV_FIND_LINKS": ",".join(filter(_exists, links)),
        "UV_INSECURE_HOST": " ".join(settings.get("trusted-host", "").split()),
        "UV_INDEX_STRATEGY": "unsafe-best-match",  # pip's rule: the best version on any index
        "SSL_CERT_FILE": settings.get("cert"),
        "SSL_CLIENT_CERT": settings.get("client-cert"),
        "ALL_PROXY": settings.get("proxy"),
    }
    return {name: value for name, value in variables.items() if value}


def uv_flags(settings: Mapping[str, str]) -> list[str]:
    """The settings for which uv has no variable."""
    return ["--no-index"] if settings.get("no-index", "").lower() in {"1", "true", "yes", "on"} else []


def _exists(location: str) -> bool:
    """pip passes over a local folder that is missing, where uv would stop."""
    url = urlsplit(location)
    return url.scheme not in {"", "file"} or Path(url2pathname(url.path)).exists()


if __name__ == "__main__":
    command = [*sys.argv[1:], *uv_flags(pip_settings())]
    os.execve(command[0], command, {**os.environ, **uv_variables(pip_settings())})
