"""The `torchhound ab` command that repeats a comparison, on a machine that has none of our settings."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import asdict

from torchhound.base.secrets import scrub
from torchhound.records.build import Build
from torchhound.records.jobs import ON_DEMAND, Job, keywords_of
from torchhound.records.metrics import Limit, matches

_COMMAND_FLAGS = {"value": (), "high_score": ("--higher-is-better",), "latency": ("--wall-time",)}


def reproduce_command(
    job: Job, control: Build, treatment: Build, keyword: str | Sequence[str], base: Build | None = None
) -> str:
    """The command that compares two builds the way `job` did."""
    builds = [job.portable_name(control), job.portable_name(treatment)]
    under = job.portable_name(base) if base else job.base
    names = [*builds, under or ""]
    uses_index = any(name.startswith("nightly:") for name in names)
    variant = next((each.variant for each in (control, treatment, base) if each and each.variant), "cpu")
    settings = _build_settings(job, names, uses_index) | _night_settings(job, keywords_of(keyword))
    options: dict[str, str | Sequence[str] | None] = {
        "--suite": job.selection.suite,
        "--command": scrub(job.command.script) if job.command else None,
        "-k": keywords_of(keyword),
        "--device": None if job.command and job.device == "cpu" else job.device,
        "--threads": str(job.chosen_threads or ""),
        "--base": under,
        "--variant": variant if uses_index and (variant, job.device) != ("cpu", "cpu") else None,
        "--set": [f"{name}={value}" for name, value in settings.items()],
        "--control-framework": job.frameworks[0],
        "--framework": job.frameworks[1],
    }
    options |= {"--tag": job.selection.tags, "--with": job.requirements}
    for name, arm in zip(("control", "treatment"), job.arms, strict=True):
        options |= {f"--{name}-with": arm.requirements, f"--{name}-env": arm.assignments}
    repeated = {
        flag: [value] if isinstance(value, str) else value for flag, value in options.items() if value
    }
    words = [word for flag, values in repeated.items() for value in values for word in (flag, value)]
    extras = [*_COMMAND_FLAGS[job.command.metric]] if job.command else []
    extras += ["--instructions"] if job.instructions else []
    extras += ["--all"] if job.pair_all else []
    return shlex.join(["torchhound", "ab", *builds, *words, *extras])


def _build_settings(job: Job, names: Sequence[str], uses_index: bool) -> dict[str, str]:
    """Only those that these builds need. A commit or a project's folder needs the recipe."""
    uses_recipe = any(
        name.startswith(("git:", "revert:", "/")) and not name.endswith(".whl") for name in names
    )
    return {
        name: value
        for name, value in job.build_settings.items()
        if (uses_recipe if name.startswith("recipe.") else uses_index)
    }


def _night_settings(job: Job, keywords: Sequence[str]) -> dict[str, str]:
    """The settings of a night that can change a verdict. Whoever ran `ab` or `bisect` has their own."""
    if job.target == ON_DEMAND:
        return {}
    measuring = job.measuring.model_dump(include={"timeout", "steady_allocator"}, exclude_defaults=True)
    settings = {f"measuring.{name}": json.dumps(value) for name, value in measuring.items()}
    limits = [
        {name: value for name, value in asdict(limit).items() if value != getattr(Limit, name)}
        for limit in job.judging.limits
        if not keywords or any(matches(case, limit.case) for case in keywords)
    ]
    return settings | ({"judging.limits": json.dumps(limits, separators=(",", ":"))} if limits else {})
