"""Builds the wheel, so that the example downloads nothing. A real project uses setuptools or the like."""

import zipfile
from pathlib import Path


def build_wheel(wheel_directory: str, *_: object, **__: object) -> str:
    return write_wheel(Path(), Path(wheel_directory), "1.0")


def write_wheel(checkout: Path, folder: Path, version: str, commit: str = "") -> str:
    name, info = f"wordstats-{version}-py3-none-any.whl", f"wordstats-{version}.dist-info"
    files = {
        "wordstats/__init__.py": (checkout / "wordstats/__init__.py").read_text(),
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: wordstats\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    if commit:  # a nightly wheel names its commit here, as PyTorch's does
        files["wordstats/version.py"] = f"git_version = {commit!r}\n"
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / name, "w") as wheel:
        for path, text in files.items():
            wheel.writestr(zipfile.ZipInfo(path), text)
    return name
