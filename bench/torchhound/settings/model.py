"""Every setting, with its default and its description."""

import datetime as dt
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, field_validator, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from torchhound.base.addresses import encode_login
from torchhound.base.errors import TorchhoundError
from torchhound.base.models import Model
from torchhound.base.secrets import remember
from torchhound.judge.gate import Waiver
from torchhound.records.settings import Judging, Measuring
from torchhound.settings.cluster import BenchmarkPod, Kubernetes
from torchhound.settings.github import GitHub

PREFIX = "TORCHHOUND_"

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_-]*$")]


class Target(Model):
    """Where a night runs."""

    variant: str = Field("cpu", description="The folder of the nightly index: `cpu`, `cu130` and so on.")
    device: str = Field("cpu", description="What cases get as `device`.")
    tags: tuple[str, ...] = Field((), description="Only the cases that have all these tags.")
    shards: int = Field(1, ge=1, description="The number of jobs that a night's cases are split over.")
    requirements: tuple[str, ...] = Field((), description="Packages to install beside each build.")
    nodes: int = Field(1, ge=1, description="Its nodes. With several, a second one must show each signal.")
    slots: int | None = Field(None, ge=1, description="Its pods at a time. By default one for each node.")
    probation_nights: int = Field(
        0, ge=0, le=60, description="It alerts nobody until this many nights have passed their self-checks."
    )
    pod: BenchmarkPod = BenchmarkPod()


class Nightly(Model):
    schedule: str = Field("0 9 * * *", description="When a night starts, as cron in UTC.")
    wait_hours: float = Field(23, ge=0, description="How long after midnight UTC to wait for a day's wheel.")
    budget_minutes: float = Field(120, gt=0, description="A night's device time, for each target.")
    anchor: dt.date | None = Field(
        None, description="The anchor's night. By default the first night's control."
    )
    anchor_weekday: int = Field(7, ge=1, le=7, description="The day to measure the anchor: 1 is Monday.")
    self_check_cases: int = Field(2, ge=0, description="Cases on which the control is compared with itself.")
    keep_days: int = Field(120, ge=90, description="The age at which a mirrored wheel goes, unless needed.")
    late_hours: float = Field(12, gt=0, description="Hours after which an unfinished night is reported.")


class Notifier(Model):
    notifier: str = Field(description="The import path of an Airflow notifier.")
    arguments: dict[str, Any] = Field({}, description="Its arguments, as templates.")


class Notices(Model):
    notifiers: tuple[Notifier, ...] = Field((), description="Each has a `notifier` and its `arguments`.")
    digest: str | None = Field(None, description="When to send them the overview, as cron in UTC.")


class Bisecting(Model):
    max_builds: int = Field(40, ge=2, description="Builds after which it stops at its narrowest range.")
    max_hours: float = Field(48, gt=0, description="Hours of work after which a bisection does the same.")
    builders: int = Field(1, ge=1, description="Commits that may compile side by side.")
    build_hours: float = Field(12, gt=0, description="Hours after which a `--build-command` has failed.")
    command_timeout: float = Field(3600, gt=0, description="Seconds that one run of `--command` may take.")


class Recipe(Model):
    """How a commit becomes a wheel. What is left unset comes from the default for the project."""

    command: str | None = Field(None, description="Runs in a checkout, and leaves a wheel in `$WHEEL_DIR`.")
    variables: dict[str, str] = Field({}, description="Environment variables for the command.")
    libraries: dict[str, str] = Field(
        {},
        description="Repositories by package name, of requirements that must be built against each commit.",
    )


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_nested_delimiter="__", env_ignore_empty=True, frozen=True
    )

    home: Path = Field(Path("~/.torchhound"), description="Holds the default store, the caches and Airflow.")
    store: str | None = Field(None, description="A folder or `s3://bucket/prefix`. By default in `home`.")
    cache_gb: float = Field(30, gt=0, description="The size over which old environments and wheels go.")
    package: str = Field("torch", description="The package that nights measure.")
    index_url: str = Field("https://download.pytorch.org/whl/nightly", description="The nightly index.")
    repo: str | None = Field(None, description="The package's git repository, as a path or URL.")
    suite: str = Field("quick", description="A built-in suite's name, or a suite file.")
    runner: Literal["local", "kubernetes"] = Field("local", description="`local` or `kubernetes`.")
    retries: int = Field(2, ge=0, description="How often a task that failed is tried again.")
    retry_seconds: float = Field(20, gt=0, description="The wait before a retry. It triples each time.")
    targets: dict[Name, Target] = Field({"cpu": Target()}, min_length=1, description="Targets by name.")
    waivers: tuple[Waiver, ...] = Field((), description="What `ab --strict` lets pass: `case`, `reason`.")
    measuring: Measuring = Measuring()
    judging: Judging = Judging()
    nightly: Nightly = Nightly()
    bisecting: Bisecting = Bisecting()
    recipe: Recipe = Recipe()
    kubernetes: Kubernetes = Kubernetes()
    notices: Notices = Notices()
    github: GitHub = GitHub()

    @field_validator("index_url")
    @classmethod
    def _login_encoded(cls, index_url: str) -> str:
        return encode_login(index_url)

    @model_validator(mode="after")
    def _secrets_remembered(self) -> Self:
        recipe = self.recipe
        remember({"index_url": self.index_url, "repo": self.repo or "", "command": recipe.command or ""})
        for variables in (recipe.variables, recipe.libraries, self.kubernetes.variables):
            remember(variables)
        for each in self.notices.notifiers:
            remember({name: value for name, value in each.arguments.items() if isinstance(value, str)})
        return self

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, target in self.targets.items():
            if target.nodes > 1 and self.runner == "local":
                raise ValueError(f'targets.{name}.nodes needs runner = "kubernetes"')
        ours, theirs = self.kubernetes, self.kubernetes.pull_requests
        if theirs.store and f"{theirs.store}/".split("/")[:3] == f"{self.store}/".split("/")[:3]:
            raise ValueError("kubernetes.pull_requests.store must be in another bucket than store")
        if theirs.service_account == ours.service_account or (theirs.secret and theirs.secret == ours.secret):
            raise ValueError("kubernetes.pull_requests needs a service account and a secret of its own")
        return self

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @property
    def root(self) -> Path:
        return self.home.expanduser().absolute()

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    @property
    def store_location(self) -> str:
        return self.store or str(self.root / "store")

    def store_for(self, pull_request: int | None) -> str:
        return self.isolated_store(f"pull-{pull_request}") if pull_request else self.store_location

    def isolated_store(self, name: str) -> str:
        """Code that is not trusted gets a store that no other code reads builds from."""
        if self.runner == "local" or not (store := self.kubernetes.pull_requests.store):
            raise TorchhoundError(
                "A pull request's code must run apart. "
                'Set runner = "kubernetes" and kubernetes.pull_requests.store.'
            )
        return f"{store.rstrip('/')}/{name}"

    def target(self, name: str) -> Target:
        if name not in self.targets:
            raise TorchhoundError(f"The settings have no target {name}, only {', '.join(self.targets)}.")
        return self.targets[name]

    def target_on(self, device: str) -> str:
        """The name of the first target on this kind of device, or else of the first."""
        kind = device.partition(":")[0]
        matching = [name for name, target in self.targets.items() if target.device.partition(":")[0] == kind]
        return (matching or [*self.targets])[0]

    def target_for(self, device: str) -> Target:
        """The target that says what `nightly:` means on this device."""
        return self.targets[self.target_on(device)].model_copy(update={"device": device})
