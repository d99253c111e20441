"""The suite file, loaded with all that its cases share."""

import contextlib
import importlib
import importlib.util
import inspect
import sys
import types
from pathlib import Path
from typing import Any

from . import Message, SetUpError
from .system import memory_in_use

PREFIX = "bench_"
OPTIONS = (
    *("items", "floor", "tolerance", "timeout", "tags", "cold", "cores", "definition"),
    *("least_ratio", "greatest_seconds"),
)


class Suite:
    def __init__(self, config: Message) -> None:
        path = Path(config["suite"])
        sys.path.append(str(path.parent))  # last, so that a checkout beside the suite never hides the build
        module = sys.modules["torchhound_suite"] = types.ModuleType("torchhound_suite")
        module.__file__ = str(path)
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
        self.cases = {
            name.removeprefix(PREFIX): function
            for name, function in vars(module).items()
            if name.startswith(PREFIX) and callable(function)
        }
        self.framework: Any = None
        self.imported_memory = 0
        if not config["only_listing"]:
            self._import(config)

    def describe(self) -> list[Message]:
        return [{"name": name, **_options(function)} for name, function in self.cases.items()]

    def _import(self, config: Message) -> None:
        if any("torch" in inspect.signature(function).parameters for function in self.cases.values()):
            self.framework = _framework(config)
        elif config["device"] != "cpu":
            _preload("torch")  # however late a case imports it, its device must be checked and waited for
        self.imported_memory = memory_in_use()
        for name in config["cases"] or self.cases:
            _preload(*_imports(self.cases.get(name)))


def _options(function: Any) -> Message:
    options = {key: getattr(function, key) for key in OPTIONS if hasattr(function, key)}
    return {key: sorted(each) if isinstance(each, set | frozenset) else each for key, each in options.items()}


def _framework(config: Message) -> Any:
    name = config["framework"] or ("torch" if importlib.util.find_spec("torch") else config["module"])
    if name and not importlib.util.find_spec(name):
        raise SetUpError(f"{config['python']} has no module {name}. Name its framework with --framework")
    return importlib.import_module(name)


def _imports(function: Any) -> list[str]:
    """What a case would import for itself, which is better done only once, and in time for seeding."""
    named = getattr(getattr(function, "__code__", None), "co_names", ())
    seeded = {"numpy", "torch"} & {name.partition(".")[0] for name in named}
    asked = getattr(function, "preload", ())
    return [*([asked] if isinstance(asked, str) else asked), *sorted(seeded)]


def _preload(*modules: str) -> None:
    for module in modules:
        with contextlib.suppress(Exception):  # the case will meet the error, and be blamed alone
            importlib.import_module(module)
