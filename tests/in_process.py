"""The command in this process: importing scipy and pyarrow again would take longer than most tests."""

import signal
import subprocess
import sys

import pytest

from torchhound.cli.main import main


@pytest.fixture
def cli(monkeypatch, capsys):
    def run(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", ["torchhound", *map(str, arguments)])
            patch.setattr(signal, "signal", lambda *_: None)
            with pytest.raises(SystemExit) as ended:
                main()
        return subprocess.CompletedProcess(arguments, ended.value.code, *capsys.readouterr())

    return run
