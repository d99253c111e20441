"""Finds the settings file, reads it, and explains what is wrong in it."""

import json
import os
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_settings import PydanticBaseSettingsSource, SettingsError

from torchhound.base.errors import TorchhoundError
from torchhound.base.files import MOST_TYPED_BYTES, read_bytes, reading
from torchhound.base.secrets import PASS_PREFIX
from torchhound.settings.model import PREFIX, Settings
from torchhound.settings.spelling import misspelt_variables, unknown_keys

FILE_NAME = "torchhound.toml"
FILE_VARIABLE = f"{PREFIX}SETTINGS"


def settings_file() -> Path | None:
    """The file that `TORCHHOUND_SETTINGS` names, or the one in this folder, or the one in `home`."""
    if named := os.environ.get(FILE_VARIABLE):
        return Path(named).expanduser().absolute()
    home = Path(os.environ.get(f"{PREFIX}HOME") or Settings.model_fields["home"].default).expanduser()
    return next((path.absolute() for path in (Path(FILE_NAME), home / FILE_NAME) if path.is_file()), None)


def load_settings(store: str | None = None, values: dict[str, Any] | None = None) -> Settings:
    """Read the settings. `store`, from the command line, overrides them. `values` replace the file."""
    path = settings_file()
    if values is None:
        values = _read(path) if path else {}
    names = (name for name in os.environ if name != FILE_VARIABLE and not name.startswith(PASS_PREFIX))
    misspelt = misspelt_variables(Settings, PREFIX, names)
    for problem in (*unknown_keys(Settings, values, f"in {path}"), *misspelt):
        raise TorchhoundError(problem)
    settings = _validated(Settings, values)
    return settings.model_copy(update={"store": store}) if store else settings


class _WithoutVariables(Settings):
    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[PydanticBaseSettingsSource, ...]:
        return (sources["init_settings"],)


def with_assignments(settings: Settings, assignments: Sequence[str]) -> Settings:
    """Apply each `NAME=VALUE` of `--set`. A name has dots for its tables, and a list or a table is JSON."""
    values = settings.model_dump(exclude_unset=True)
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not (name and equals):
            raise TorchhoundError(f"Write --set NAME=VALUE, such as --set package=numpy, not {assignment!r}.")
        *tables, key = name.split(".")
        table = values
        for each in tables:
            if not isinstance(table := table.setdefault(each, {}), dict):
                raise TorchhoundError(f"Cannot set {name}, because {each} is not a table of settings.")
        table[key] = text
        with suppress(ValueError):  # a shell command may start with a bracket too
            table[key] = json.loads(text) if text.startswith(("[", "{")) else text
    for problem in unknown_keys(Settings, values, "in --set"):
        raise TorchhoundError(problem)
    return _validated(_WithoutVariables, values)


def _validated(kind: type[Settings], values: dict[str, Any]) -> Settings:
    try:
        return kind(**values)
    except ValidationError as error:
        first = error.errors()[0]
        where = f"setting {'.'.join(map(str, first['loc']))}" if first["loc"] else "settings"
        raise TorchhoundError(f"Bad {where}: {first['msg'].removeprefix('Value error, ')}") from error
    except SettingsError as error:
        raise TorchhoundError(f"Bad {PREFIX} variable, where JSON is expected: {error}") from error


def _is_path(suite: str, settings_file: Path) -> bool:
    """A bare name is a built-in suite's, unless a folder of that name has Python files or asv's settings."""
    folder = settings_file.parent / suite
    return not suite.isidentifier() or any(folder.rglob("*.py")) or any(folder.glob("asv.conf.*"))


def _read(path: Path) -> dict[str, Any]:
    try:
        with reading(path):
            values = tomllib.loads(read_bytes(path, MOST_TYPED_BYTES).decode("utf-8-sig"))
    except ValueError as error:
        raise TorchhoundError(f"Cannot read the settings in {path}: {error}") from error
    targets = values.get("targets")
    for table in (values, *(targets.values() if isinstance(targets, dict) else ())):
        for key in ("home", "store", "repo", "suite") if isinstance(table, dict) else ():
            value = table.get(key)
            if isinstance(value, str) and ":" not in value and (key != "suite" or _is_path(value, path)):
                table[key] = str(path.parent / Path(value).expanduser())
    table = values
    for key in ("kubernetes", "pull_requests"):  # one inside the other
        table = inner if isinstance(inner := table.get(key), dict) else {}
        if isinstance(template := table.get("template"), str):
            table["template"] = str(path.parent / Path(template).expanduser())
    return values
