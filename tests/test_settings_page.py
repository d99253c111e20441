"""docs/reference/settings.md is generated. `python -m tests.test_settings_page` writes it again."""

import json
from pathlib import Path

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from torchhound.report.markdown import table
from torchhound.settings.model import Settings, Target

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "settings.md"
INTRODUCTION = """\
# Settings

Every setting has a default. They are read from the file that `TORCHHOUND_SETTINGS` names, or else from
`torchhound.toml` in the current folder or in `TORCHHOUND_HOME`. Paths in the file start from its folder.
Environment variables override the file: `TORCHHOUND_STORE` sets `store`, and `TORCHHOUND_MEASURING__THREADS`
sets `threads` in the table `measuring`.

```toml
[[judging.limits]]
case = "attention_*"
metric = "latency"
floor = 0.05

[[waivers]]
case = "transformer_train"
reason = "Too noisy on the shared runner"
```
"""


def rows(model, prefix=""):
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from rows(field.annotation, f"{prefix}{name}.")
        elif name == "targets":
            yield from rows(Target, "targets.NAME.")
        else:
            default = to_jsonable_python(field.default)
            shown = "" if default in (None, [], {}) else f"`{json.dumps(default)}`"
            yield f"`{prefix}{name}`", shown, field.description


def page():
    return f"{INTRODUCTION}\n{table(('Setting', 'Default', 'Meaning'), rows(Settings))}\n"


def test_the_page_lists_the_settings_as_they_are():
    assert PAGE.read_text() == page()


if __name__ == "__main__":
    PAGE.write_text(page())
