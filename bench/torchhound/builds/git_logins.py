"""Gives git a repository's login through its environment, so that no clone and no command line holds it."""

import os
from pathlib import Path
from urllib.parse import unquote, urlsplit

from torchhound.base.addresses import split_login
from torchhound.base.programs import run
from torchhound.base.secrets import remember, remembered_login

_HELPER = (
    '!f() { test "$1" != get || printf "username=%s\\npassword=%s\\n" "$LOGIN_USER" "$LOGIN_PASSWORD"; }; f'
)
_CACHED_CONFIGS = (
    "repos/*/git/config",
    "checkouts/*/source/.git/config",
    "checkouts/*/source/.git/modules/**/config",
)


def git_variables(address: str) -> dict[str, str]:
    """git's environment for an address. Nothing is withheld, because credential helpers may need it."""
    remember({"repo": address})
    bare = split_login(address)[0]
    variables = {**os.environ, "GIT_TERMINAL_PROMPT": "0"}
    if not (login := remembered_login(bare)):
        return variables
    user, _, password = map(unquote, login.partition(":"))
    server = f"credential.{urlsplit(bare).scheme}://{urlsplit(bare).netloc}"
    # An empty helper switches off the user's own, which could offer an old password or save this one.
    first = (f"{server}.helper", "") if password else (f"{server}.username", user)
    count = int(variables.get("GIT_CONFIG_COUNT") or 0)
    for number, (key, value) in enumerate([first, (f"{server}.helper", _HELPER)], count):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables | {"GIT_CONFIG_COUNT": str(count + 2), "LOGIN_USER": user, "LOGIN_PASSWORD": password}


def remove_saved_logins(cache_root: Path) -> None:
    """Remove logins from the configuration of cached clones, where earlier versions saved them."""
    for path in (path for pattern in _CACHED_CONFIGS for path in cache_root.glob(pattern)):
        if not path.is_file() or b"@" not in path.read_bytes():
            continue
        config, failure = ["git", "config", "--file", str(path)], f"Cannot remove the password from {path}"
        for entry in run([*config, "--null", "--list"], failure).split("\0"):
            key, _, value = entry.partition("\n")
            bare, login = split_login(value)
            if login and key.endswith(".url"):
                run([*config, "--replace-all", key, bare], failure)
