"""f32 functions built on the exponential, without branches."""

from __future__ import annotations

import math
from collections.abc import Callable

from aot.dialects.scalar_kinds import Kind
from aot.kernels.numerics import coefficients
from aot.kernels.numerics.terms import Term, select

# Adding this leaves the nearest integer in the lowest bits of an f32.
_ROUNDER = 1.5 * 2**23
_BIAS = 127


def split_constant(number: float, bits: int) -> tuple[float, float]:
    """A head of `bits` bits, whose products with short integers are exact, and the rest."""
    fraction, exponent = math.frexp(number)
    head = math.ldexp(round(fraction * 2**bits), exponent - bits)
    return head, number - head


LN2_HEAD, LN2_TAIL = split_constant(math.log(2), 15)


def _reduce(x: Term, bias: int, tail: Term | None = None) -> tuple[Term, Term]:
    """(k + bias, q) such that exp(x + tail) = 2**k * (1 + q). The first has junk in high bits."""
    shifted = (x if tail is None else x + tail).multiply_add(math.log2(math.e), _ROUNDER + bias)
    whole = shifted - (_ROUNDER + bias)
    rest = whole.multiply_add(-LN2_TAIL, whole.multiply_add(-LN2_HEAD, x))
    if tail is not None:
        rest = rest + tail
    small = (rest * rest).multiply_add(rest.polynomial(coefficients.EXP), rest)
    return shifted.to_bits(), small


def _two_to(biased_exponent: Term) -> Term:
    return (biased_exponent << 23).from_bits()


def _scale(value: Term, exponent: Term) -> Term:
    """In two steps, so that the result can overflow or be subnormal. Each step takes one bias."""
    half = exponent >> 1
    return value * _two_to(half) * _two_to(exponent - half)


def _exp(x: Term) -> Term:
    exponent, small = _reduce(x.at_least(-104).at_most(89), 2 * _BIAS)
    return _scale(small + 1, exponent)


def _exp2(x: Term) -> Term:
    x = x.at_least(-151).at_most(129)
    rounder = _ROUNDER + 2 * _BIAS
    shifted = x + rounder
    value = (x - (shifted - rounder)).polynomial((1, *coefficients.EXP2))
    return _scale(value, shifted.to_bits())


def _half_expm1(x: Term) -> Term:
    """Half, because 2**k alone overflows where the result does not."""
    exponent, small = _reduce(x.at_least(-20).at_most(89), _BIAS - 1)
    half_scale = _two_to(exponent)
    return small.multiply_add(half_scale, half_scale - 0.5)


def _unless_tiny(x: Term, result: Term) -> Term:
    """For a function with slope 1 at 0: keeps -0 and subnormals exact."""
    return select(abs(x) < 2.0**-25, x, result)


def _cosh(x: Term) -> Term:
    exponent, small = _reduce(abs(x).at_most(90), 2 * _BIAS - 1)
    half = _scale(small + 1, exponent)
    return half + 0.25 / half


def _sinh(x: Term) -> Term:
    size = abs(x)
    half = _half_expm1(size)
    result = select(size > 10, _cosh(size), (half / (half + 0.5)).multiply_add(0.5, half))
    return _unless_tiny(x, result.flip_sign(x.sign_bit()))


def _tanh(x: Term) -> Term:
    exponent, small = _reduce((abs(x) * 2).at_most(20), _BIAS)
    scale = _two_to(exponent)
    grown = small.multiply_add(scale, scale - 1)
    return (grown / (grown + 2)).flip_sign(x.sign_bit())


def _erf(x: Term) -> Term:
    size = abs(x).at_most(4)
    near = x.multiply_add((x * x).polynomial(coefficients.ERF_NEAR), x)
    exponent, small = _reduce((size - 1).polynomial(coefficients.LOG_ERFC), _BIAS)
    scale = _two_to(exponent)
    far = (-small).multiply_add(scale, 1 - scale)
    return select(size < 1, near, far.flip_sign(x.sign_bit()))


def _erfc(x: Term) -> Term:
    size = abs(x).at_most(10.25)
    # The rounding error of a plain square would grow a hundredfold in the exponential.
    head = (size.to_bits() & -(1 << 12)).from_bits()
    exponent, small = _reduce(-head * head, 2 * _BIAS, (head - size) * (head + size))
    excess = ((size - 2) / (size + 2)).polynomial(coefficients.ERFC)
    factor = (excess + 1) / size.multiply_add(2, 1)
    result = _scale(small.multiply_add(factor, factor), exponent)
    return select(x < 0, 2 - result, result)


LOWERINGS: dict[Kind, Callable[..., Term]] = {
    Kind.EXP: _exp,
    Kind.EXP2: _exp2,
    Kind.EXPM1: lambda x: _unless_tiny(x, _half_expm1(x) * 2),
    Kind.SINH: _sinh,
    Kind.COSH: _cosh,
    Kind.TANH: _tanh,
    Kind.ERF: _erf,
    Kind.ERFC: _erfc,
}
