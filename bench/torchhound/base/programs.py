"""Other programs: running one, and ending one with all its children."""

import os
import re
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from torchhound.base.errors import TorchhoundError
from torchhound.base.secrets import inherited_variables, scrub

# pip gives the reason why it cannot reach an index only in warnings, of which the last is enough.
_NOISE = re.compile(r"WARNING(?!: Retrying \(Retry\(total=0)")
_TAIL_BYTES = 1 << 16
# A watcher takes our pipe, and kills its process group when the pipe closes. The program replaces the shell.
_TIE = 'exec 3<&0 </dev/null; ( (read _ <&3; kill -9 0) >/dev/null 2>&1 & ); exec "$@" 3<&-'


def run(command: Sequence[str | Path], failure: str, variables: Mapping[str, str] | None = None) -> str:
    """The program's output. If it fails, the error is `failure` with the program's own last words.

    Installers run other people's code, so a program gets our own credentials only through `variables`.
    """
    done = subprocess.run(
        command,
        env={**inherited_variables(), **(variables or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        raise TorchhoundError(f"{failure}: {last_lines(done.stderr or done.stdout)}")
    return done.stdout


def last_lines(output: str, lines: int = 4) -> str:
    """The end of a program's output, on one line."""
    said = [line.strip() for line in scrub(output).splitlines() if line.strip() and not _NOISE.match(line)]
    return " ".join(said[-lines:])[-800:]


def tail_of(file: IO[bytes]) -> str:
    """The end of a program's output. A word that the cut splits is dropped: it may be part of a secret."""
    start = file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
    tail = file.read(_TAIL_BYTES).decode(errors="replace")
    return re.sub(r"^\S{,4096}", "", tail) if start else tail


def start_tied(command: Sequence[str | Path], **how: Any) -> subprocess.Popen[bytes]:
    """Start a program in a session of its own, which ends with this process, even if that is killed."""
    tied = ["/bin/sh", "-c", _TIE, "sh", *command]
    return subprocess.Popen(tied, stdin=subprocess.PIPE, start_new_session=True, **how)


def kill_group(process: subprocess.Popen[Any]) -> None:
    """End a process that was started in a new session, and whatever it started."""
    with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    if process.stdin:
        process.stdin.close()
