"""IEEE division, square root, remainder and fused multiply-add, worked out on the integers.

A device's own division and square root may be some places off, which would move a quantised
result. Here they give only an estimate, which the exact remainder then corrects.
"""

from __future__ import annotations

import math

from aot.dialects.scalar_kinds import Kind
from aot.ir.types import F32, F64, I32, I64
from aot.kernels.numerics.terms import Term, select


class _Unpacked:
    """If finite and not zero, the float is `significand * 2**(exponent - bias - fraction_bits)`."""

    def __init__(self, value: Term) -> None:
        self.fraction_bits, self.bias = (23, 127) if value.width == 32 else (52, 1023)
        self.infinity = (2 * self.bias + 1) << self.fraction_bits
        self.nan = self.infinity | 1 << (self.fraction_bits - 1)
        self.sign = value.sign_bit()
        self.size = value.to_bits() ^ self.sign
        shift = self.shift_to_normal(self.size).apply(Kind.MAXSI, 0)
        normal, unit = self.size << shift, 1 << self.fraction_bits
        self.significand = (normal & (unit - 1)) | unit
        self.exponent = (normal >> self.fraction_bits) - shift

    def shift_to_normal(self, significand: Term) -> Term:
        return leading_zeros(significand) - (significand.width - 1 - self.fraction_bits)

    def rounded(self, exponent: Term, significand: Term) -> Term:
        """The bits of a size. `significand` has two more places, the last set if any lower is."""
        lost = (1 - exponent).apply(Kind.MAXSI, 0).apply(Kind.MINSI, self.fraction_bits + 4)
        kept = _shifted_stickily(significand, lost)
        field = exponent.apply(Kind.MAXSI, 1).apply(Kind.MINSI, 2 * self.bias + 1) - 1
        bits = (field << self.fraction_bits) + ((kept + 1 + ((kept >> 2) & 1)) >> 2)
        return bits.apply(Kind.MINUI, self.infinity)


def leading_zeros(value: Term) -> Term:
    if value.element == I32:
        return value.apply(Kind.CTLZ)
    low, high = (half.cast(Kind.TRUNCI, I32) for half in (value, value.shift_in_zeros(32)))
    count = select(high.equals(0), low.apply(Kind.CTLZ) + 32, high.apply(Kind.CTLZ))
    return count.cast(Kind.EXTUI, I64)


def is_nan(value: Term) -> Term:
    size = value.to_bits() & ((1 << (value.width - 1)) - 1)
    return size > value.like(math.inf).to_bits()


def _one_if(condition: Term, like: Term) -> Term:
    return select(condition, like.like(1), 0)


def _shifted_stickily(value: Term, count: Term) -> Term:
    kept = value >> count
    return kept | _one_if((kept << count).differs(value), value)


def _as_float(value: Term) -> Term:
    return value.cast(Kind.SITOFP, F32 if value.width == 32 else F64)


def _as_integer(value: Term) -> Term:
    return value.cast(Kind.FPTOSI, I32 if value.width == 32 else I64)


def _nearest_ratio(numerator: Term, denominator: Term) -> Term:
    """For a ratio so small that the device's error cannot matter."""
    return _as_integer(_as_float(numerator) / _as_float(denominator) + 1024.5) - 1024


def _with_sticky_bit(nearest: Term, rest: Term) -> Term:
    """The floor of what is `nearest` plus a fraction with the sign of `rest`, and one more bit."""
    return ((nearest + (rest >> (rest.width - 1))) << 1) | _one_if(rest.differs(0), rest)


def divide(left: Term, right: Term) -> Term:
    if right.constant is not None:
        fraction, exponent = math.frexp(right.constant)
        if abs(fraction) == 0.5 and abs(exponent) < 126:
            return left * (1 / right.constant)
    a, b = _Unpacked(left), _Unpacked(right)
    is_less = _one_if(a.significand < b.significand, a.size)
    top, places = a.significand << is_less, a.fraction_bits + 1
    quotient = _as_integer(_as_float(top) / _as_float(b.significand) * 2.0**places)
    # Both products overflow, but their difference is small.
    quotient = quotient + _nearest_ratio((top << places) - quotient * b.significand, b.significand)
    significand = _with_sticky_bit(quotient, (top << places) - quotient * b.significand)
    bits = a.rounded(a.exponent - b.exponent - is_less + a.bias, significand)
    vanishes = a.size.equals(0) | b.size.equals(a.infinity)
    overflows = b.size.equals(0) | a.size.equals(a.infinity)
    bits = select(vanishes, 0, select(overflows, a.infinity, bits))
    is_invalid = (vanishes & overflows) | (a.size.apply(Kind.MAXSI, b.size) > a.infinity)
    return select(is_invalid, a.nan, bits | (a.sign ^ b.sign)).from_bits()


def square_root(value: Term) -> Term:
    x = _Unpacked(value)
    power, places = x.exponent - x.bias, x.fraction_bits + 2
    square = x.significand << (power & 1)
    root = _as_integer((_as_float(square) * 2.0**places).apply(Kind.SQRT))
    root = root + _nearest_ratio((square << places) - root * root, root << 1)
    significand = _with_sticky_bit(root, (square << places) - root * root)
    bits = select(x.sign.equals(0), x.rounded((power >> 1) + x.bias, significand), x.nan)
    is_own_root = x.size.equals(0) | (value.to_bits() >= x.infinity)
    return select(is_own_root, value.to_bits(), bits).from_bits()


def remainder(left: Term, right: Term) -> Term:
    """C's `fmod`, by long division."""
    a, b, builder = _Unpacked(left), _Unpacked(right), left.builder
    is_invalid = (a.size >= a.infinity) | b.size.equals(0) | (b.size > a.infinity)
    steps = select(is_invalid, 0, a.exponent - b.exponent + 1).cast(Kind.TRUNCI, I32)
    doubled = builder.variable(a.significand.expr)
    with builder.loop(steps.expr, steps.like(0).expr, steps.like(1).expr):
        rest = Term(builder, doubled)
        builder.assign(
            doubled, (select(rest < b.significand, rest, rest - b.significand) << 1).expr
        )
    rest = Term(builder, doubled) >> 1
    shift = a.shift_to_normal(rest)
    bits = select(rest.equals(0), 0, a.rounded(b.exponent - shift, rest << shift << 2))
    return select(is_invalid, a.nan, select(a.size < b.size, a.size, bits) | a.sign).from_bits()


def fused_multiply_add(left: Term, right: Term, addend: Term) -> Term:
    """For f32. Both terms are placed with their units at bit 59 of an i64."""
    a, b, c = _Unpacked(left), _Unpacked(right), _Unpacked(addend)

    def wide(value: Term) -> Term:
        return value.cast(Kind.EXTUI, I64)

    exponents = a.exponent + b.exponent - a.bias, select(c.size.equals(0), -1000, c.exponent)
    exponent = exponents[0].apply(Kind.MAXSI, exponents[1])
    terms = wide(a.significand) * wide(b.significand) << 13, wide(c.significand) << 36
    product, other = (
        _shifted_stickily(term, wide((exponent - own).apply(Kind.MINSI, 63)))
        for term, own in zip(terms, exponents, strict=True)
    )
    other, sign = select(c.size.equals(0), 0, other), a.sign ^ b.sign
    total = select(sign.equals(c.sign), product + other, product - other)
    sign = select(total < 0, c.sign, sign)
    shift = leading_zeros(abs(total)) - 1
    significand = _shifted_stickily(abs(total) << shift, total.like(37)).cast(Kind.TRUNCI, I32)
    bits = a.rounded(exponent + 3 - shift.cast(Kind.TRUNCI, I32), significand) | sign
    bits = select(c.size >= a.infinity, addend.to_bits(), select(total.equals(0), 0, bits))
    is_exact = a.size.apply(Kind.MINSI, b.size).equals(0)
    is_exact = is_exact | (a.size.apply(Kind.MAXSI, b.size) >= a.infinity)
    return select(is_exact, left * right + addend, bits.from_bits())
