"""The settings under `[github]`."""

from pydantic import Field

from torchhound.models import Model


class GitHub(Model):
    repo: str | None = Field(None, description="`owner/name`. Nothing is sent to GitHub without it.")
