"""Loads this folder as a package of its own, since the build's environment has no torchhound.

A suite cannot alter the package. Each of its modules gets private copies of the builtins and of the standard
modules that it imports, and none stays in `sys.modules`. So a case that patches `time` or `json`, or that
patches every module as freezegun does, changes neither our clock nor our replies.
"""

import sys

if __name__ == "__main__":
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]  # this folder's modules must not hide the build's

    import builtins
    import importlib.util
    import json
    from importlib.machinery import FileFinder, SourceFileLoader
    from pathlib import Path
    from types import ModuleType

    PACKAGE = "torchhound_worker"

    class PrivateLoader(SourceFileLoader):
        def exec_module(self, module: ModuleType) -> None:
            names = vars(module)
            names["__builtins__"] = dict(vars(builtins))
            super().exec_module(module)
            for name, value in list(names.items()):
                if isinstance(value, ModuleType) and not value.__name__.startswith(PACKAGE):
                    names[name] = ModuleType(value.__name__)
                    vars(names[name]).update(vars(value))

    folder = Path(__file__).parent
    sys.path_importer_cache[str(folder)] = FileFinder(str(folder), (PrivateLoader, [".py"]))
    spec = importlib.util.spec_from_file_location(PACKAGE, folder / "__init__.py")
    assert spec
    assert spec.loader
    package = sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    main = importlib.import_module(".serving", PACKAGE).main
    private = [sys.modules.pop(name) for name in list(sys.modules) if name.startswith(PACKAGE)]
    main(json.loads(Path(sys.argv[1]).read_text()))
