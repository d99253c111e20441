"""The settings that decide what a build's name stands for, in a form that may be shown to anyone."""

import json

from torchhound.base.addresses import public_address
from torchhound.base.secrets import scrub
from torchhound.builds.pod_recipes import is_public
from torchhound.settings.model import Settings


def build_settings(settings: Settings) -> dict[str, str]:
    """By dotted name, and without the defaults. A recipe's variable is left out unless it is well known."""
    recipe = settings.recipe
    libraries = {name: public_address(repo) for name, repo in recipe.libraries.items()}
    values = {
        "package": settings.package,
        "index_url": public_address(settings.index_url),
        "recipe.command": recipe.command,
        **{
            f"recipe.variables.{name}": text
            for name, text in recipe.variables.items()
            if is_public(name, text)
        },
        "recipe.libraries": json.dumps(libraries) if libraries else None,  # a package's name may have a dot
    }
    defaults = {name: field.default for name, field in Settings.model_fields.items()}
    return {name: scrub(text) for name, text in values.items() if text not in (None, defaults.get(name))}
