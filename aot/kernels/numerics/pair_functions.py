"""Powers and logarithms for GPUs, which have no C library and often no f64 to work in.

They are computed on pairs of floats, which serves f32 and f64 alike.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from decimal import Context
from fractions import Fraction

from aot.dialects.scalar_kinds import Kind
from aot.ir.types import I32, I64
from aot.kernels.numerics.pairs import Pair
from aot.kernels.numerics.terms import Term, select

_LN2, _LN10 = (Fraction(Context(prec=40).ln(number)) for number in (2, 10))
# Taylor series: of log2((1 + s) / (1 - s)) / s in s * s, of 2**r in r, and of expm1(x) / x in x.
_LOG2_SERIES = [2 / _LN2 / (2 * n + 1) for n in range(13)]
_EXP2_SERIES = [_LN2**n / math.factorial(n) for n in range(15)]
_EXPM1_SERIES = [1 / math.factorial(n + 1) for n in range(19)]
# By width: the bits of the fraction, the exponent's bias, and the terms needed of the two series.
_FORMATS = {32: (23, 127, 7, 9), 64: (52, 1023, 13, 15)}
_HUGE = 2.0**28  # above this, x * x + 1 is x * x to within rounding


def _log2(size: Term) -> Pair:
    """The head alone is right for 0, infinity and NaN."""
    fraction_bits, bias, count, _ = _FORMATS[size.width]
    is_subnormal = size < 2.0 ** (1 - bias)
    bits = select(is_subnormal, size * 2.0**fraction_bits, size).to_bits()
    exponent = (bits - size.like(math.sqrt(0.5)).to_bits()) >> fraction_bits
    fraction = (bits - (exponent << fraction_bits)).from_bits() - 1
    whole = select(is_subnormal, exponent - fraction_bits, exponent).cast(Kind.SITOFP, size.element)
    divisor = Pair.sum(fraction.like(2.0), fraction)
    reciprocal = 1 / divisor.head
    rough = fraction * reciprocal
    excess = Pair.of(rough) * divisor + Pair.of(-fraction)
    ratio = Pair.sum(rough, -excess.head * reciprocal)
    result = ratio * (ratio * ratio).polynomial(_LOG2_SERIES[:count], 2) + Pair.of(whole)
    head = select(size.equals(0), -math.inf, select(size < math.inf, result.head, size))
    return Pair(head, result.tail)


def _two_to_product(left: Pair, right: Pair, less: int = 0) -> Term:
    """`2 ** (left * right - less)`."""
    fraction_bits, bias, _, count = _FORMATS[left.head.width]
    product, rounder = left * right, 1.5 * 2**fraction_bits + 2 * bias
    shifted = product.head + rounder
    result = (product + Pair.of(rounder - shifted)).polynomial(_EXP2_SERIES[:count], 2).head
    # In two steps, so that the result can overflow or be subnormal. Each takes one bias.
    exponent = shifted.to_bits() - less
    for step in (exponent >> 1, exponent - (exponent >> 1)):
        result = result * (step << fraction_bits).from_bits()
    estimate = left.head * right.head
    out_of_range = select(estimate < 0, 0.0, estimate * math.inf)
    return select(abs(estimate) < bias + fraction_bits + 10, result, out_of_range)


def power_of_size(size: Term, exponent: Term) -> Term:
    """`exponent` is an integer, or a float of the same type."""
    pair = Pair.of(exponent) if exponent.element == size.element else _as_pair(exponent, size)
    return select(size.equals(1) | pair.head.equals(0), 1, _two_to_product(_log2(size), pair))


def _as_pair(integer: Term, like: Term) -> Pair:
    if integer.width > like.width:  # Such a power of any f32 but 1 is out of range either way.
        integer = integer.apply(Kind.MINSI, 2**31 - 1).apply(Kind.MAXSI, -(2**31))
    resize = Kind.TRUNCI if integer.width > like.width else Kind.EXTSI
    word = integer.cast(resize, I32 if like.width == 32 else I64)
    return Pair.sum(*((word & mask).cast(Kind.SITOFP, like.element) for mask in (~0xFFF, 0xFFF)))


def _exp(x: Term, less: int = 0) -> Term:
    return _two_to_product(Pair.of(x), Pair.of(x).like(1 / _LN2), less)


def _expm1(x: Term) -> Term:
    near = (x * x).multiply_add(x.polynomial(_EXPM1_SERIES[1:]), x)
    return select(x.equals(0), x, select(abs(x) < 1, near, _exp(x) - 1))


def _log(x: Term, factor: Fraction = _LN2) -> Term:
    logarithm = _log2(abs(x))
    result = (logarithm * logarithm.like(factor)).head
    return select(x < 0, math.nan, select(abs(logarithm.head) < math.inf, result, logarithm.head))


def _log1p(x: Term) -> Term:
    total = x + 1
    logarithm = _log(total)
    corrected = logarithm + (x - (total - 1)) / total
    return select(total.equals(1), x, select(abs(logarithm) < math.inf, corrected, logarithm))


def _cosh(x: Term) -> Term:
    half = _exp(abs(x), less=1)
    return half + 0.25 / half


def _sinh(x: Term) -> Term:
    size = abs(x)
    grown = _expm1(size)
    result = select(size > 20, _exp(size, less=1), (grown + grown / (grown + 1)) * 0.5)
    return result.flip_sign(x.sign_bit())


def _tanh(x: Term) -> Term:
    grown = _expm1((abs(x) * 2).at_most(40))
    return (grown / (grown + 2)).flip_sign(x.sign_bit())


def _log1p_or_doubled(x: Term, small_argument: Term) -> Term:
    """log(2x) for a huge x, where `small_argument` may have overflowed."""
    result = _log1p(select(x > _HUGE, x - 1, small_argument))
    return select(x > _HUGE, result + math.log(2), result)


def _asinh(x: Term) -> Term:
    argument = abs(x) + x * x / ((x * x + 1).apply(Kind.SQRT) + 1)
    return _log1p_or_doubled(abs(x), argument).flip_sign(x.sign_bit())


def _acosh(x: Term) -> Term:
    argument = (x - 1) + ((x - 1) * (x + 1)).apply(Kind.SQRT)
    return select(x < 1, math.nan, _log1p_or_doubled(x, argument))


def _cube_root(x: Term) -> Term:
    return _two_to_product(_log2(abs(x)), Pair.of(x).like(Fraction(1, 3))).flip_sign(x.sign_bit())


FOR_F64: dict[Kind, Callable[..., Term]] = {
    Kind.EXP: _exp,
    Kind.EXP2: lambda x: _two_to_product(Pair.of(x), Pair.of(x.like(1.0))),
    Kind.EXPM1: _expm1,
    Kind.LOG: _log,
    Kind.LOG2: lambda x: _log(x, Fraction(1)),
    Kind.LOG10: lambda x: _log(x, _LN2 / _LN10),
    Kind.LOG1P: _log1p,
    Kind.SINH: _sinh,
    Kind.COSH: _cosh,
    Kind.TANH: _tanh,
    Kind.ASINH: _asinh,
    Kind.ACOSH: _acosh,
    Kind.ATANH: lambda x: (_log1p(abs(x) * 2 / (1 - abs(x))) * 0.5).flip_sign(x.sign_bit()),
    Kind.CBRT: _cube_root,
}
