"""Loads this folder as a package of its own, since the build's environment has no torchhound."""

import sys

if __name__ == "__main__":
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]  # this folder's modules must not hide the build's

    import importlib.util
    import json
    from pathlib import Path

    spec = importlib.util.spec_from_file_location(
        "torchhound_worker", Path(__file__).with_name("__init__.py")
    )
    assert spec
    assert spec.loader
    package = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    importlib.import_module(".serving", spec.name).main(json.loads(sys.argv[1]))
