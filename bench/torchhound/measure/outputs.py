"""The tensors that a case's first call returned, and whether two arms agree on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from torchhound.measure.results import Agreement

# Far above rounding, since another kernel may sum in another order, and float32 may run as TF32.
_TOLERANCES = {"float64": 1e-6, "complex128": 1e-6, "float32": 5e-3, "complex64": 5e-3, "float16": 2e-2}
_OTHER_FLOATS = 1e-1


@dataclass(frozen=True)
class Tensor:
    dtype: str
    shape: tuple[int, ...]
    values: NDArray[np.float64]


def read_output(described: Sequence[dict[str, Any]] | None, path: Path) -> list[Tensor] | None:
    if described is None:
        return None
    with path.open("rb") as file:
        return [
            Tensor(each["dtype"], tuple(each["shape"]), np.fromfile(file, count=each["count"]))
            for each in described
        ]


def agreement(
    control: list[Tensor] | None, treatment: list[Tensor] | None, earlier_control: list[Tensor] | None
) -> tuple[Agreement | None, str]:
    """How the arms compare, given what the control returned in an earlier pair."""
    if control is None or treatment is None or not (control or treatment):
        return None, ""
    if earlier_control is not None and (wobble := difference(earlier_control, control)):
        return "unstable", wobble
    mismatch = difference(control, treatment)
    return ("different", mismatch) if mismatch else ("same", "")


def difference(control: Sequence[Tensor], treatment: Sequence[Tensor]) -> str:
    """The first way in which the outputs differ, or nothing."""
    if len(control) != len(treatment):
        return f"{len(control)} tensors became {len(treatment)}"
    for number, (old, new) in enumerate(zip(control, treatment, strict=True)):
        if (old.dtype, old.shape) != (new.dtype, new.shape):
            return f"tensor {number}: {old.dtype}{list(old.shape)} became {new.dtype}{list(new.shape)}"
        if (wrong := np.flatnonzero(~_close(old, new))).size:
            example = f"{old.values[wrong[0]]:.6g} became {new.values[wrong[0]]:.6g}"
            return f"tensor {number}: {wrong.size} of {old.values.size} values differ; {example}"
    return ""


def _close(old: Tensor, new: Tensor) -> NDArray[np.bool_]:
    tolerance = _TOLERANCES.get(old.dtype, _OTHER_FLOATS if "float" in old.dtype else 0)
    finite = np.abs(old.values[np.isfinite(old.values)])
    scale = finite.mean() if finite.size else 0  # values near zero carry the error of their larger terms
    return np.isclose(new.values, old.values, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
