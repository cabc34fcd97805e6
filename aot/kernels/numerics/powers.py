"""Powers and cube roots."""

from __future__ import annotations

import math

from aot.dialects.scalar_kinds import Kind
from aot.ir.types import F32, F64
from aot.kernels.numerics import pair_functions
from aot.kernels.numerics.floats import round_even
from aot.kernels.numerics.integers import power_by_squaring
from aot.kernels.numerics.logarithms import SMALLEST_NORMAL, split_exponent
from aot.kernels.numerics.terms import Term, call_library, select

# Taylor series: of log2((1 + s) / (1 - s)) / s in s * s, and of 2**r in r.
_LOG2_SERIES = [2 / math.log(2) / (2 * n + 1) for n in range(7)]
_EXP2_SERIES = [math.log(2) ** n / math.factorial(n) for n in range(9)]
_ROUNDER = 1.5 * 2**52


def _by_constant(x: Term, exponent: float | None) -> Term | None:
    if exponent in (0, 1, 2, 3, 4):
        return power_by_squaring(x, int(exponent))
    if exponent == -1:
        return 1 / x
    if exponent == 0.5:
        return select(x.equals(-math.inf), math.inf, abs(x.apply(Kind.SQRT)))
    return None


def _power_of_size(size: Term, exponent: Term) -> Term:
    """`exponent` is an f64, as is the work: its product with the logarithm needs 32 good bits."""
    if size.element == F64:
        return call_library("pow", size, exponent)
    whole, fraction = split_exponent(size)
    whole = select(size.equals(0), -math.inf, select(size < math.inf, whole, size))
    fraction = fraction.cast(Kind.EXTF, F64)
    ratio = fraction / (fraction + 2)
    series = (ratio * ratio).polynomial(_LOG2_SERIES)
    logarithm = ratio.multiply_add(series, whole.cast(Kind.EXTF, F64))
    product = (logarithm * exponent).at_least(-160).at_most(160)
    shifted = product + _ROUNDER
    scale = ((shifted.to_bits() + 1023) << 52).from_bits()
    result = (product - (shifted - _ROUNDER)).polynomial(_EXP2_SERIES) * scale
    return select(size.equals(1) | exponent.equals(0), 1, result.cast(Kind.TRUNCF, F32))


def power(x: Term, exponent: Term) -> Term:
    if (simple := _by_constant(x, exponent.constant)) is not None:
        return simple
    if x.builder.target.gpu is not None:
        size = pair_functions.power_of_size(abs(x), exponent)
    elif x.element == F64:
        return call_library("pow", x, exponent)
    else:
        size = _power_of_size(abs(x), exponent.cast(Kind.EXTF, F64))
    is_whole, half = round_even(exponent).equals(exponent), exponent * 0.5
    of_whole = select(round_even(half).equals(half), size, size.flip_sign(x.sign_bit()))
    return select(is_whole, of_whole, select((x < 0) & (x > -math.inf), math.nan, size))


def integer_power(x: Term, exponent: Term) -> Term:
    if (simple := _by_constant(x, exponent.constant)) is not None:
        return simple
    if x.builder.target.gpu is not None:
        size = pair_functions.power_of_size(abs(x), exponent)
    else:
        size = _power_of_size(abs(x), exponent.cast(Kind.SITOFP, F64))
    return select((exponent & 1).equals(0), size, size.flip_sign(x.sign_bit()))


def cube_root(x: Term) -> Term:
    """Of an f32: a third of the bits is right to 6%, and Newton's method does the rest."""
    size = abs(x)
    is_subnormal = size < SMALLEST_NORMAL
    scaled = select(is_subnormal, size * 2.0**24, size)
    root = (scaled.to_bits().apply(Kind.DIVUI, 3) + (254 << 23) // 3).from_bits()
    for _ in range(3):
        root = (scaled / (root * root) - root).multiply_add(1 / 3, root)
    root = select(is_subnormal, root * 2.0**-8, root)
    return select((size > 0) & (size < math.inf), root.flip_sign(x.sign_bit()), x)
