"""How far a compiled float result may lie from the reference's. Kernels sum in their own order."""

from __future__ import annotations

import numpy as np

from aot.ir.attributes import Array

# Relative to the tensor's largest element.
DEFAULT_TOLERANCE = 1e-4
_NARROW_TOLERANCES = {"float16": 1e-2, "bfloat16": 5e-2}


def allowed_error(expected: Array, tolerance: float | None = None) -> float:
    """For each element of `expected`. `tolerance` overrides that of its type."""
    if tolerance is None:
        tolerance = _NARROW_TOLERANCES.get(expected.dtype.name, DEFAULT_TOLERANCE)
    sizes = np.abs(expected.astype(np.complex128))
    return float(sizes[np.isfinite(sizes)].max(initial=0)) * tolerance
