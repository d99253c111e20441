"""Removes from users' text the control characters that a terminal would act on."""

import re
import shlex

# ASCII and Latin-1 controls, Unicode's line separators, and the marks that reorder the text around them.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str, keep: str = "") -> str:
    """Replace each control character with a space, apart from those in `keep`."""
    return _CONTROL.sub(lambda found: found[0] if found[0] in keep else " ", text)


def spelled_out(text: str) -> str:
    """Replace each control character with an escape such as `\\x1b`, so that names stay distinct."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def printable_command(command: str) -> str:
    """One printable line that a shell reads as the same words. `command` comes from `shlex.join`."""
    if not _CONTROL.search(command):
        return command
    try:
        return " ".join(map(_shell_word, shlex.split(command)))
    except ValueError:  # a closing quote was masked with a secret, so it cannot be pasted anyway
        return printable(command)


def _shell_word(word: str) -> str:
    if not _CONTROL.search(word):
        return shlex.quote(word)
    escaped = re.sub(rf"{_CONTROL.pattern}|[\\'%!]|^-", _escape, word)
    # Every shell has printf, but $(...) drops a final line break. Only newer shells know $'...'.
    return f"$'{escaped}'" if word.endswith("\n") else f"\"$(printf '{escaped}')\""


def _escape(found: re.Match[str]) -> str:
    named = {"\n": r"\n", "\t": r"\t", "\\": r"\\"}
    return named.get(found[0]) or "".join(f"\\{byte:03o}" for byte in found[0].encode())
