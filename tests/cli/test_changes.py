import json

import pytest
import typer
from typer.testing import CliRunner

from torchhound.base.errors import TorchhoundError
from torchhound.cli.changes import changes


@pytest.fixture
def invoke(tmp_path):
    path = tmp_path / "history.csv"
    rows = (f"softmax,{100 + 3 * night},{2 if night < 12 else 3}\n" for night in reversed(range(30)))
    path.write_text("series,index,value\n" + "".join(rows))
    app = typer.Typer()
    app.command()(changes)
    return lambda *options: CliRunner().invoke(app, [str(path), *options], catch_exceptions=False)


def test_a_change_is_reported_and_is_not_a_signal(invoke):
    result = invoke("--format", "json")
    assert result.exit_code == 0
    assert json.loads(result.stdout) == {"changes": [{"series": "softmax", "index": 136, "ratio": 1.5}]}


def test_text_and_markdown(invoke):
    assert invoke().stdout.split()[-4:] == ["softmax", "136", "1.50×", "higher"]
    assert "| `softmax` | `136` | 1.50× higher |" in invoke("--format", "markdown").stdout


def test_a_file_and_a_store_exclude_each_other(invoke):
    with pytest.raises(TorchhoundError, match="not both"):
        invoke("--store", "elsewhere")
