"""A cached virtual environment for each peer. Their pins conflict with ours and with each other's."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from uv import find_uv_bin

from torchhound.builds.pip_settings import pip_settings, uv_flags, uv_variables

ENVIRONMENTS = Path(__file__).parents[2] / ".venv" / "peers"


@dataclass(frozen=True)
class Peer:
    title: str
    package: str
    version: str

    def __str__(self) -> str:
        return f"{self.title} {self.version}"

    def python(self) -> Path:
        """The interpreter of the peer's environment, which is made on first use."""
        home = ENVIRONMENTS / f"{self.package}-{self.version}"
        python, ready = home / "bin" / "python", home / ".ready"
        ENVIRONMENTS.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{home}.lock"):
            if not ready.exists():
                print(f"Installing {self}", file=sys.stderr)
                _uv("venv", "--clear", "--python", sys.executable, home)
                _uv(
                    "pip",
                    "install",
                    "--python",
                    python,
                    "--compile-bytecode",
                    f"{self.package}=={self.version}",
                )
                ready.touch()
        return python


ASV = Peer("asv", "asv", "0.6.6")
PYPERF = Peer("pyperf", "pyperf", "2.11")
OTAVA = Peer("Apache Otava", "apache-otava", "0.8.0")
MONGODB = Peer("MongoDB's E-Divisive", "signal-processing-algorithms", "2.1.6")


def _uv(*arguments: str | Path) -> None:
    settings = pip_settings()
    subprocess.run(
        [find_uv_bin(), "--quiet", *arguments, *uv_flags(settings)],
        env={**os.environ, **uv_variables(settings)},
        check=True,
    )
