"""torchvision and torchaudio, which work only with the torch that they were built against."""

from collections.abc import Sequence

from packaging.utils import canonicalize_name
from packaging.version import Version

from torchhound.builds.build import Build
from torchhound.builds.recipes import package_of


def matched(build: Build, requirements: Sequence[str], needed: Sequence[str] = ()) -> list[str]:
    """What to install beside a build: the user's requirements, then the suite's packages that they lack."""
    if build.wheel is None:
        return list(requirements)
    named = set(map(package_of, requirements))
    wanted = [*requirements, *(package for package in needed if package_of(package) not in named)]
    if build.wheel.package != "torch":
        return wanted
    ranges = _ranges(Version(build.wheel.version))
    return [ranges.get(canonicalize_name(each.strip()), each) for each in wanted]


def _ranges(torch: Version) -> dict[str, str]:
    """The installer takes the newest version whose Requires-Dist admits the build.

    These keep out those that pin nothing: the first of each, and the latest of torchaudio, which is numbered
    as torch is.
    """
    nightlies = ".dev0" if torch.is_prerelease else ""
    return {
        "torchvision": f"torchvision>=0.5{nightlies}",
        "torchaudio": f"torchaudio>=0.4{nightlies},<{torch.major}.{torch.minor + 1}",
    }
