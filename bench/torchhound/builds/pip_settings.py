"""The user's pip settings, translated for uv, which does not read them.

Run as a script, this executes its arguments under the translation. The Makefile does that before anything is
installed, so the module imports only the standard library.
"""

import configparser
import functools
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote, urlsplit

_SOURCES = (
    *("index-url", "extra-index-url", "find-links", "no-index"),
    *("trusted-host", "cert", "client-cert", "proxy"),
)


@functools.cache
def pip_settings() -> dict[str, str]:
    """The settings of `pip install`. `pip config list` takes 0.25 s, and hides which of two files wins."""
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for path in _config_files():
        parser = configparser.RawConfigParser()
        try:
            parser.read(path)
        except (configparser.Error, UnicodeDecodeError):  # the error could quote a password
            raise OSError(f"pip cannot read its settings in {path}. `pip config list` says why.") from None
        for name in filter(parser.has_section, sections):
            sections[name] |= {_option(key): value for key, value in parser.items(name)}
    variables = {_option(name[4:]): value for name, value in os.environ.items() if name.startswith("PIP_")}
    return {key: value for each in (*sections.values(), variables) for key, value in each.items() if value}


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


def _config_files() -> list[str]:
    """The files that pip reads on Linux. A later one overrides an earlier one."""
    named = os.environ.get("PIP_CONFIG_FILE", "")
    system = [f"{folder}/pip" for folder in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")]
    user = ["~/.pip", f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/pip"]
    folders = [*system, "/etc", *(() if named and Path(named).exists() else user), sys.prefix]
    files = [os.path.expanduser(f"{folder}/pip.conf") for folder in folders]  # noqa: PTH111 - Path's may raise
    return [] if named == os.devnull else [*files, named]


def _option(name: str) -> str:
    return name.lower().replace("_", "-").removeprefix("--")


def _exists(location: str) -> bool:
    """pip passes over a local folder that is missing, where uv would stop."""
    url = urlsplit(location)
    return url.scheme not in {"", "file"} or Path(unquote(url.path)).exists()


if __name__ == "__main__":
    command = [*sys.argv[1:], *uv_flags(pip_settings())]
    os.execve(command[0], command, {**os.environ, **uv_variables(pip_settings())})
