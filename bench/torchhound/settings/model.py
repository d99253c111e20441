"""Every setting, with its default and its description."""

import datetime as dt
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from packaging.utils import canonicalize_name
from pydantic import AfterValidator, Field, StringConstraints, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from torchhound.base.addresses import encode_login, public_address
from torchhound.base.errors import InputError, TorchhoundError
from torchhound.base.models import Model
from torchhound.base.secrets import remember
from torchhound.judge.gate import Waiver
from torchhound.records.jobs import ON_DEMAND
from torchhound.records.settings import Judging, Measuring
from torchhound.settings.cluster import BenchmarkPod, Kubernetes
from torchhound.settings.github import GitHub, OwnerAndName

PREFIX = "TORCHHOUND_"

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_-]*$")]
Url = Annotated[str, AfterValidator(encode_login)]


class Recipe(Model):
    """How a commit becomes a wheel. What is left unset comes from the default for the project."""

    command: str | None = Field(None, description="A shell command that builds a wheel into `$WHEEL_DIR`.")
    variables: dict[str, str] = Field({}, description="Environment variables for the command.")
    libraries: dict[str, str] = Field(
        {}, description="The git repository of each requirement that must be compiled against each commit."
    )


class Target(Model):
    """What a night measures, and where."""

    branch: str | None = Field(
        None, min_length=1, description="Build this branch of `repo` each night, in place of using an index."
    )
    package: str | None = Field(
        None, description="Its own `package`. It then inherits no `repo` or `recipe`."
    )
    repo: str | None = Field(None, description="Its own `repo`. It then inherits no `recipe`.")
    index_url: Url | None = Field(None, description="Its own `index_url`.")
    suite: str | None = Field(None, description="Its own `suite`.")
    anchor: dt.date | None = Field(None, description="Its own `nightly.anchor`.")
    github_repo: OwnerAndName | None = Field(None, description="Its own `github.repo`.")
    variant: str = Field("cpu", description="The kind of nightly wheel, such as `cpu` or `cu130`.")
    device: str = Field("cpu", description="The value of a case's `device` parameter.")
    instructions: bool = Field(False, description="Count instructions in place of time. Only on the `cpu`.")
    keyword: str | tuple[str, ...] = Field("", description="Run only the cases that match, as with `-k`.")
    tags: tuple[str, ...] = Field((), description="Run only the cases that have all these tags.")
    shards: int = Field(1, ge=1, description="The number of jobs that a night's cases are split over.")
    requirements: tuple[str, ...] = Field((), description="Packages to install beside each build.")
    nodes: int = Field(1, ge=1, description="Its node count. With several, two must confirm a signal.")
    slots: int | None = Field(None, ge=1, description="How many pods may run at once. Defaults to `nodes`.")
    probation_nights: int = Field(
        0, ge=0, le=60, description="Send no alerts until this many nights have passed their self-checks."
    )
    recipe: Recipe = Recipe()
    pod: BenchmarkPod = BenchmarkPod()

    @property
    def gpus(self) -> int:
        """How many GPUs each of its pods gets."""
        return int(self.device != "cpu") if self.pod.gpus is None else self.pod.gpus


class Nightly(Model):
    schedule: str = Field("0 9 * * *", description="When a night starts, as cron in UTC.")
    wait_hours: float = Field(23, ge=0, description="How long after midnight UTC to wait for a day's wheel.")
    budget_minutes: float = Field(120, gt=0, description="How long a night may measure on each target.")
    anchor: dt.date | None = Field(
        None,
        description="The fixed old nightly that reveals slow drift. By default, the first night's control.",
    )
    anchor_weekday: int = Field(7, ge=1, le=7, description="When to compare with the anchor: 1 is Monday.")
    self_check_cases: int = Field(
        2,
        ge=0,
        description="How many cases a night also runs on two copies of one build, to test the machine.",
    )
    rotation_nights: int = Field(
        30, ge=1, le=60, description="In a screened suite, every case gets pairs once in this many nights."
    )
    keep_days: int = Field(120, ge=90, description="Days to keep a mirrored wheel that nothing needs.")
    late_hours: float = Field(12, gt=0, description="Hours after which an unfinished night is reported.")


class Notifier(Model):
    notifier: str = Field(description="The import path of an Airflow notifier.")
    arguments: dict[str, Any] = Field({}, description="Its arguments, as templates.")


class Notices(Model):
    notifiers: tuple[Notifier, ...] = Field((), description="Each has a `notifier` and its `arguments`.")
    digest: str | None = Field(None, description="When to send the notifiers an overview, as cron in UTC.")


class Bisecting(Model):
    max_builds: int = Field(
        40, ge=2, description="After this many builds, a bisection reports the range that is left."
    )
    max_hours: float = Field(48, gt=0, description="The same limit, in hours of work.")
    builders: int = Field(1, ge=1, description="How many commits may be compiled at the same time.")
    build_hours: float = Field(12, gt=0, description="Hours that one run of `--build-command` may take.")
    command_timeout: float = Field(3600, gt=0, description="Seconds that one run of `--command` may take.")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_nested_delimiter="__", env_ignore_empty=True, frozen=True
    )

    home: Path = Field(Path("~/.torchhound"), description="The folder of the store, caches and Airflow.")
    store: str | None = Field(
        None, description="A folder or `s3://bucket/prefix`. Defaults to one in `home`."
    )
    store_outage_seconds: float = Field(
        120, ge=0, description="How long work waits for an S3 server that has stopped answering."
    )
    cache_gb: float = Field(30, gt=0, description="Above this size, old environments and wheels are deleted.")
    package: str = Field("torch", description="The package that nights measure.")
    index_url: Url = Field("https://download.pytorch.org/whl/nightly", description="The nightly index's URL.")
    repo: str | None = Field(None, description="The package's git repository, as a path or URL.")
    suite: str = Field("quick", description="A built-in suite, a suite file, or an asv or pytest suite.")
    runner: Literal["local", "kubernetes"] = Field("local", description="Run jobs locally, or in pods.")
    retries: int = Field(2, ge=0, description="How often a task is tried again, unless its input is bad.")
    retry_seconds: float = Field(20, gt=0, description="The wait before a retry. It triples each time.")
    targets: dict[Name, Target] = Field({"cpu": Target()}, min_length=1, description="Targets by name.")
    waivers: tuple[Waiver, ...] = Field((), description="Cases that `ab --strict` may pass, with reasons.")
    measuring: Measuring = Measuring()
    judging: Judging = Judging()
    nightly: Nightly = Nightly()
    bisecting: Bisecting = Bisecting()
    recipe: Recipe = Recipe()
    kubernetes: Kubernetes = Kubernetes()
    notices: Notices = Notices()
    github: GitHub = GitHub()

    @model_validator(mode="after")
    def _secrets_remembered(self) -> Self:
        tables: list[Settings | Target] = [self, *self.targets.values()]
        for table in tables:
            recipe = table.recipe
            texts = {"index_url": table.index_url, "repo": table.repo, "command": recipe.command}
            remember({name: text for name, text in texts.items() if text})
            remember(recipe.variables)
            remember(recipe.libraries)
        remember(self.kubernetes.variables)
        for each in self.notices.notifiers:
            remember({name: value for name, value in each.arguments.items() if isinstance(value, str)})
        return self

    @model_validator(mode="after")
    def _check_consistent(self) -> Self:
        if ON_DEMAND in self.targets:
            raise ValueError(f"the target {ON_DEMAND} is where `ab` and `bisect` store results: rename yours")
        for name, target in self.targets.items():
            if target.instructions and target.device != "cpu":
                raise ValueError(f'targets.{name}.instructions needs device = "cpu"')
            if target.nodes > 1 and self.runner == "local":
                raise ValueError(f'targets.{name}.nodes needs runner = "kubernetes"')
            if target.branch is not None and (target.index_url or target.variant != "cpu"):
                raise ValueError(f"targets.{name} follows a branch, so it can have no index_url or variant")
            if target.branch is not None and not self.of_target(name).repo:
                raise ValueError(f"targets.{name}.branch needs targets.{name}.repo")
        ours, theirs = self.kubernetes, self.kubernetes.pull_requests
        if theirs.store and f"{theirs.store}/".split("/")[:3] == f"{self.store}/".split("/")[:3]:
            raise ValueError("kubernetes.pull_requests.store must be in another bucket than store")
        if theirs.service_account == ours.service_account or (theirs.secret and theirs.secret == ours.secret):
            raise ValueError("kubernetes.pull_requests needs a service account and a secret of its own")
        return self

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[PydanticBaseSettingsSource, ...]:
        return sources["env_settings"], sources["init_settings"]  # variables override the file

    @property
    def root(self) -> Path:
        return self.home.expanduser().absolute()

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    @property
    def store_location(self) -> str:
        return self.store or str(self.root / "store")

    def isolated_store(self, name: str) -> str:
        """A separate store for untrusted code. No other job installs builds from it."""
        if self.runner == "local" or not (store := self.kubernetes.pull_requests.store):
            raise TorchhoundError(
                "A pull request's code must run apart. "
                'Set runner = "kubernetes" and kubernetes.pull_requests.store.'
            )
        return f"{store.rstrip('/')}/{name}"

    def target(self, name: str) -> Target:
        if name not in self.targets:
            raise InputError(f"The settings have no target {name}, only {', '.join(self.targets)}.")
        return self.targets[name]

    def of_target(self, name: str) -> Self:
        """These settings, with the target's own values in place of those at the top level."""
        target = self.target(name)
        own: dict[str, Any] = {}
        if target.package and canonicalize_name(target.package) != canonicalize_name(self.package):
            own |= {"package": target.package, "repo": None, "recipe": Recipe()}
        if target.repo and public_address(target.repo) != public_address(self.repo or ""):
            own |= {"repo": target.repo, "recipe": Recipe()}
        if target.recipe != Recipe():
            own["recipe"] = target.recipe
        if target.github_repo:
            own["github"] = self.github.model_copy(update={"repo": target.github_repo})
        own |= {key: value for key in ("repo", "index_url", "suite") if (value := getattr(target, key))}
        return self.model_copy(update=own)

    @property
    def opens_issues(self) -> bool:
        return bool(self.github.repo or any(target.github_repo for target in self.targets.values()))

    def target_on(self, device: str) -> str:
        """The first target on this kind of device, or else the first.

        Those that measure the top level's project come first, and then those that have an index.
        """

        def rank(name: str) -> tuple[bool, bool]:
            own = self.of_target(name)
            is_other = (own.package, own.github.repo) != (self.package, self.github.repo)
            return is_other, self.targets[name].branch is not None

        kind = device.partition(":")[0]
        matching = [name for name, target in self.targets.items() if target.device.partition(":")[0] == kind]
        return min(matching or self.targets, key=rank)

    def target_for(self, device: str) -> Target:
        """The target whose variant `nightly:` builds use on this device."""
        return self.targets[self.target_on(device)].model_copy(update={"device": device})
