"""Passes a recipe to a pod. Many people can read a pod's spec, so possible secrets are left out of it."""

import logging
import re

from torchhound.base.addresses import public_address
from torchhound.base.errors import TorchhoundError
from torchhound.base.secret_names import is_secret_name
from torchhound.base.secrets import holds_secret, inherited_variables, scrub
from torchhound.settings.model import PREFIX, Recipe

log = logging.getLogger(__name__)

_WITHHELD = "<withheld from the pod's spec>"
_SWITCH = re.compile(r"(?i:true|false|yes|no|on|off)|[01]?")
_SHORT_NUMBER = re.compile(r"-?\d{1,4}(\.\d{1,3}){0,2}")
_BUILD_SETTING = re.compile(
    r"_?(USE|CMAKE|TORCH|PYTORCH|ATEN|CUDA|CUDNN|NCCL|NVCC|ROCM|MKL|MKLDNN|OMP|GLIBCXX|S?CCACHE|LC)_\w+"
    r"|BUILD_(TEST|TYPE|VERSION)|MAX_JOBS|CC|CXX|CPP|FC|LD|AR|CUDA(HOST)?CXX|BLAS|DEBUG|LANG|TZ|HOME|TMPDIR"
    r"|\w*(FLAGS|PATH)|\w+_(DIR|HOME|ROOT|VERSION)"
)


def recipe_for_pod(recipe: Recipe, is_trusted: bool) -> Recipe:
    """Replace possible secrets with a marker for `recipe_in_pod`. An untrusted pod gets no secrets."""
    variables = {
        name: value if is_public(name, value) else _WITHHELD
        for name, value in recipe.variables.items()
        if is_trusted or not holds_secret(name, value)
    }
    if left_out := sorted(recipe.variables.keys() - variables.keys()):
        log.warning("Untrusted code is built without the recipe's secrets: %s.", ", ".join(left_out))
    return Recipe(
        command=_WITHHELD if recipe.command and scrub(recipe.command) != recipe.command else recipe.command,
        variables=variables,
        libraries={name: public_address(location) for name, location in recipe.libraries.items()},
    )


def is_public(name: str, value: str) -> bool:
    if _SWITCH.fullmatch(value):
        return True
    is_ordinary = _SHORT_NUMBER.fullmatch(value) or _BUILD_SETTING.fullmatch(name)
    return bool(is_ordinary) and not is_secret_name(name) and not holds_secret(name, value)


def recipe_in_pod(recipe: Recipe) -> Recipe:
    """Fill in marked values from the environment. A missing one is an error, so no commit is blamed."""
    if recipe.command == _WITHHELD:
        raise TorchhoundError(
            "recipe.command holds a secret, so it is not in the pod's spec. "
            f"Read the secret from a variable, or put the command in the pods' Secret "
            f"as {PREFIX}RECIPE__COMMAND, or for a target's own as {PREFIX}TARGETS__NAME__RECIPE__COMMAND."
        )
    given = inherited_variables()
    wanted = [name for name, value in recipe.variables.items() if value == _WITHHELD]
    if missing := [name for name in wanted if name not in given]:
        raise TorchhoundError(
            "Only well-known build settings in recipe.variables go into a pod's spec. "
            f"Add {', '.join(missing)} to the Secret that kubernetes.secret names. "
            "Copy any that is no secret to kubernetes.variables instead, which untrusted pods get too."
        )
    return recipe.model_copy(update={"variables": recipe.variables | {name: given[name] for name in wanted}})
