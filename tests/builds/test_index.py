import datetime as dt

from packaging.tags import Tag

from torchhound.builds import index
from torchhound.builds.index import Link, fitting_wheels, read_index

LINUX = [
    Tag("cp313", abi, platform)
    for abi in ("cp313", "abi3")
    for platform in ("manylinux_2_28_x86_64", "linux_x86_64")
]


def test_links_of_every_form_are_read(monkeypatch):
    page = b"""<html><body><h1>Links for torch</h1>
    <a href="../torch-1.dev20260101%2Bcpu-py3-none-any.whl">torch-1.dev20260101+cpu-py3-none-any.whl</a><br/>
    <a href="/cpu/torch-1.dev20260102%2Bcpu-py3-none-any.whl" data-core-metadata="sha256=aa">cpu/a%2Bpath</a>
    <a href="https://files.invalid/torch-1.dev20260103%2Bcpu-py3-none-any.whl#sha256=bb">third</a>
    <a href="torch-1.dev20260104%2Bcpu-py3-none-any.whl" data-yanked="">yanked</a>
    """
    monkeypatch.setattr(index, "get_page", lambda url: (page, url))
    links = read_index("https://index.invalid/whl", "cpu", "torch")
    assert list(links) == [f"torch-1.dev2026010{day}+cpu-py3-none-any.whl" for day in (1, 2, 3)]
    assert list(links.values()) == [
        Link("https://index.invalid/whl/cpu/torch-1.dev20260101%2Bcpu-py3-none-any.whl", None),
        Link("https://index.invalid/cpu/torch-1.dev20260102%2Bcpu-py3-none-any.whl", None),
        Link("https://files.invalid/torch-1.dev20260103%2Bcpu-py3-none-any.whl", "bb"),
    ]


def test_each_night_gets_the_wheel_that_fits_best(monkeypatch):
    monkeypatch.setattr(index, "sys_tags", lambda: LINUX)
    monkeypatch.setattr(index, "_preference", index._preference.__wrapped__)
    chosen = [
        "torch-2.9.0.dev20260101+cpu-cp313-cp313-linux_x86_64.whl",
        "torch-2.10.0.dev20260103+cpu-cp313-cp313-manylinux_2_27_x86_64.manylinux_2_28_x86_64.whl",
        "torch-2.10.0.dev20260104+cpu-cp313-abi3-linux_x86_64.whl",
    ]
    passed_over = [
        "torch-2.9.0.dev20260103+cpu-cp313-cp313-manylinux_2_28_x86_64.whl",
        "torch-2.10.0.dev20260103+cpu-cp313-cp313-linux_x86_64.whl",
        "torch-2.9.0.dev20260102+cpu-cp313-cp313t-linux_x86_64.whl",
        "torch-2.9.0.dev20260102+cpu-cp312-cp312-linux_x86_64.whl",
        "torch-2.9.0.dev20260102+cpu-cp313-cp313-win_amd64.whl",
        "torch-2.9.0.dev20260102+cu130-cp313-cp313-linux_x86_64.whl",
        "torchvision-0.9.dev20260102+cpu-cp313-cp313-linux_x86_64.whl",
        "torch-2.9.0+cpu-cp313-cp313-linux_x86_64.whl",
        "torch-2.9.0.dev20261399+cpu-cp313-cp313-linux_x86_64.whl",
        "torch-2.9.0.dev202601021+cpu-cp313-cp313-linux_x86_64.whl",
        "torch-latest-cp313-cp313-linux_x86_64.whl",
        "torch-2.9.0.dev20260102.tar.gz",
    ]
    found = fitting_wheels([*reversed(chosen), *passed_over], "torch", "cpu")
    assert list(found.items()) == list(zip((dt.date(2026, 1, day) for day in (1, 3, 4)), chosen, strict=True))


def test_a_wheel_whose_version_names_no_variant_is_accepted():
    name = "torch-2.9.0.dev20260101-py3-none-any.whl"
    assert fitting_wheels([name], "torch", "cpu") == {dt.date(2026, 1, 1): name}
