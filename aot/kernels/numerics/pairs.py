"""Numbers held as the sum of two floats, for about twice the precision without a wider type."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from aot.ir.types import numpy_dtype
from aot.kernels.numerics.terms import Term


@dataclass(frozen=True)
class Pair:
    head: Term
    tail: Term

    @staticmethod
    def of(value: Term) -> Pair:
        return Pair(value, value.like(0.0))

    @staticmethod
    def sum(left: Term, right: Term) -> Pair:
        """Exact."""
        head = left + right
        from_right = head - left
        return Pair(head, (left - (head - from_right)) + (right - from_right))

    @staticmethod
    def product(left: Term, right: Term) -> Pair:
        """The halves of the significands multiply without rounding."""
        (a, b), (c, d), head = _halves(left), _halves(right), left * right
        return Pair(head, (a * c - head) + a * d + b * c + b * d)

    def like(self, number: Fraction) -> Pair:
        head = float(numpy_dtype(self.head.element).type(float(number)))
        return Pair(self.head.like(head), self.head.like(float(number - Fraction(head))))

    def __add__(self, other: Pair) -> Pair:
        heads = Pair.sum(self.head, other.head)
        return _settled(heads.head, heads.tail + (self.tail + other.tail))

    def __mul__(self, other: Pair) -> Pair:
        heads = Pair.product(self.head, other.head)
        return _settled(heads.head, heads.tail + (self.head * other.tail + self.tail * other.head))

    def polynomial(self, coefficients: Sequence[Fraction], exact_count: int) -> Pair:
        """Only the first `exact_count` terms are large enough to need pairs."""
        total = Pair.of(self.head.polynomial(list(map(float, coefficients[exact_count:]))))
        for coefficient in reversed(coefficients[:exact_count]):
            total = total * self + self.like(coefficient)
        return total


def _halves(value: Term) -> tuple[Term, Term]:
    high = (value.to_bits() & -(1 << (12 if value.width == 32 else 27))).from_bits()
    return high, value - high


def _settled(large: Term, small: Term) -> Pair:
    head = large + small
    return Pair(head, small - (head - large))
