"""Separates rounding errors from wrong values. docs/reference/outputs.md explains the rules."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_HUGE, _GAP = 1000, 50  # a value this large, and this many times the next smaller one, is taken for a mask
_OUTLIERS = 0.01  # the share of values that may use the wider tolerance
_FEW = 8


@dataclass(frozen=True)
class _Precision:
    usual: float
    """The error allowed, relative to the value plus the typical size of the values around it."""
    widest: float
    noise: float
    """The error allowed in a result that should be zero, when its terms were about 1."""


# Far above one rounding step, since another kernel may sum in another order, and float32 may run as TF32.
_DOUBLE, _SINGLE = _Precision(1e-6, 4e-6, 1e-12), _Precision(5e-3, 2e-2, 1e-6)
_HALF, _COARSE = _Precision(2e-2, 8e-2, 1e-6), _Precision(1e-1, 2e-1, 1e-6)
_PRECISIONS = {
    **dict.fromkeys(("float128", "float64", "complex256", "complex128"), _DOUBLE),
    **dict.fromkeys(("float32", "complex64"), _SINGLE),
    **dict.fromkeys(("float16", "complex32"), _HALF),
}


class Tolerance:
    """How far the values of one array may move. `largest` is the largest float in the whole output."""

    def __init__(self, dtype: str, old: Floats, new: Floats, largest: float) -> None:
        sizes = np.sort(np.abs(old[np.isfinite(old) & (old != 0)]))
        is_python = dtype in ("float", "complex")
        precision = _guess_precision(old, new) if is_python else _PRECISIONS.get(dtype, _COARSE)
        # Masks start a group of their own, so that they do not widen the tolerance of ordinary values.
        starts = np.flatnonzero((sizes[1:] >= _HUGE) & (sizes[1:] / _GAP >= sizes[:-1])) + 1
        self._bounds = sizes[starts] / np.sqrt(_GAP)
        self._scales = np.array([_typical(group) for group in np.split(sizes, starts)])
        if is_python and old.size <= _FEW:  # probably unrelated quantities
            self._scales = np.minimum(self._scales, 1 if old.size > 1 else 0)
        self._floor = (_SINGLE if is_python else precision).noise * min(largest, 1)
        if old.size == 1 or not sizes.size:
            self._floor = max(self._floor, precision.noise)
        if starts.size and sizes[-1] < 1e7:
            # Peaks with nothing but rounding noise between them, as in the spectrum of a pure tone.
            noise = min(precision.noise * sizes[-1], 0.05)
            self._floor = max(self._floor, noise if sizes[starts[0] - 1] < noise else 0)
        if dtype.startswith("q"):  # rounding moves a quantized value by one step
            precision, self._floor = _Precision(0, 0, 0), 1
        self._precision = precision

    def wrong_values(self, old: Floats, new: Floats) -> NDArray[np.bool_]:
        scales = self._scales[np.searchsorted(self._bounds, np.abs(old))]
        return self._wrong(old, new, np.abs(old) + scales, self._floor)

    def wrong_sums(self, old: Floats, new: Floats, squares: Floats, terms: int) -> NDArray[np.bool_]:
        """For sums with random signs, whose errors grow with the square root of the number of terms."""
        root = np.sqrt(terms)
        return self._wrong(old, new, np.sqrt(squares) + self._scales[0] * root, 6 * self._floor * root)

    def _wrong(self, old: Floats, new: Floats, sizes: Floats, floor: float) -> NDArray[np.bool_]:
        errors = np.abs(new - old) - floor
        finite = np.isfinite(old) & np.isfinite(new)
        other = ~finite & (old != new) & ~(np.isnan(old) & np.isnan(new))
        sizes = np.minimum(sizes, np.finfo(np.float64).max)
        wrong: NDArray[np.bool_] = finite & (errors > self._precision.usual * sizes)
        if wrong.sum() <= _OUTLIERS * old.size:
            wrong &= errors > self._precision.widest * sizes
        wrong |= other
        return wrong


def _typical(sizes: Floats) -> float:
    """The root mean square of sorted sizes, with outliers capped."""
    if not sizes.size:
        return 0.0
    if sizes[-1] >= _HUGE:  # a mask that is too close to the rest for a group of its own counts only once
        sizes = sizes[: np.searchsorted(sizes, sizes[-1]) + 1]
    capped = np.minimum(sizes, max(10, _GAP * sizes[(sizes.size - 1) // 2]))
    return float(capped[-1] * np.sqrt(np.mean((capped / capped[-1]) ** 2)))


def _guess_precision(old: Floats, new: Floats) -> _Precision:
    """A Python float does not say what it was computed in, but one from a narrow type ends in zero bits."""
    both = np.concatenate([old, new])
    both = both[np.isfinite(both)]
    fractions = np.frexp(both)[0]
    are_counts = ((both % 1 == 0) & (np.abs(both) <= 128)).all()
    if not (fractions * 2**8 % 1).any() and not are_counts:  # bfloat16
        return _HALF
    return replace(_SINGLE, noise=_DOUBLE.noise) if (fractions * 2**24 % 1).any() else _SINGLE
