import json
import os
import subprocess
import sys

import pytest

from torchhound.builds.pip_settings import pip_settings

FILES = {
    "system/pip/pip.conf": "[global]\nindex-url = system\ncert = a\nproxy = a%20b\n[install]\nno_index = 1",
    ".pip/pip.conf": "[global]\ncert = legacy\nclient-cert = legacy\nno-index = 0\n[wheel]\nproxy = other",
    "user/pip/pip.conf": "[global]\nCert = user\nfind_links =\n  one\n  two",
    "named.conf": "[global]\nindex-url = named",
}


# `pip config list` cannot be the reference: it sorts the files by name, and not by which overrides which.
ASK_PIP = (
    "import json; from pip._internal.commands import create_command;"
    "parser = create_command('install').parser; parser.config.load();"
    "print(json.dumps(dict(parser._get_ordered_configuration_items())))"
)


@pytest.mark.parametrize("named", ["named.conf", "missing.conf", os.devnull])
def test_the_settings_are_those_that_pip_install_uses(pip, tmp_path, monkeypatch, named):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    for variable, folder in {"HOME": "", "XDG_CONFIG_DIRS": "system", "XDG_CONFIG_HOME": "user"}.items():
        monkeypatch.setenv(variable, str(tmp_path / folder))
    pip(config_file=named, trusted_host="variable")
    assert pip_settings() == json.loads(subprocess.check_output([sys.executable, "-c", ASK_PIP]))


def test_an_empty_variable_does_not_override_a_file(pip, tmp_path):
    (tmp_path / "pip.conf").write_text(FILES["named.conf"])
    pip(config_file="pip.conf", index_url="")
    assert pip_settings()["index-url"] == "named"


def test_a_damaged_file_is_named_but_not_quoted(pip, tmp_path):
    (tmp_path / "pip.conf").write_text("password = opensesame")
    pip(config_file="pip.conf")
    with pytest.raises(OSError, match=r"in pip\.conf\. `pip config list` says why\.$"):
        pip_settings()


def test_a_job_that_downloads_nothing_imports_no_http_client():
    code = "import sys, torchhound.builds.resolve; sys.exit('httpx' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
