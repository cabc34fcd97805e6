"""Multipliers for weights that take half the usual flash: int4 as nibbles, and float16.

Each is widened in registers as it is loaded, so none needs RAM.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from aot.dialects.scalar_kinds import Kind
from aot.ir.attributes import Array
from aot.ir.types import F32, I8, I16, I32
from aot.kernels import loop_ir as ir
from aot.kernels.loop_builder import LoopBuilder
from aot.kernels.loop_ir import Expr, Place, ValueType
from aot.kernels.multiply_accumulate import Factor
from aot.kernels.schedules.multipliers import AcrossDot, DualDot, DualDotOnBytes, Multiplier

_LEAST_WEIGHTS = 512  # Fewer would save less flash than their longer code takes.


def _nibbles(low: Array, high: Array) -> Array:
    return np.asarray(high.astype(np.uint8) << 4 | low.astype(np.uint8) & 15)


class _Halved(Multiplier):
    def step_bytes(self, columns: int) -> int:
        return super().step_bytes(columns) // 2

    def instructions(self, pixels: int, columns: int) -> float:
        return super().instructions(pixels, columns) + columns


class _HalfFloats(_Halved):
    def pack(self, weights: Array) -> Array:
        return super().pack(weights).astype(np.float16)

    def columns(self, builder: LoopBuilder, place: Place, start: int, count: int) -> Iterator[Expr]:
        for column in range(count):
            bits = builder.load(ValueType(I16, self.lanes), place, start + self.step_bytes(column))
            yield builder.cast(Kind.EXTF, bits, F32)


class _Nibbles(_Halved):
    """Two neighbouring channels share their bytes."""

    def pack(self, weights: Array) -> Array:
        ordered = super().pack(weights)
        return _nibbles(ordered[:, :, 0::2], ordered[:, :, 1::2])

    def columns(self, builder: LoopBuilder, place: Place, start: int, count: int) -> Iterator[Expr]:
        for column in range(0, count, 2):
            both = self.weights(builder, place, start + self.step_bytes(column))
            fields = both if self.depth == 1 else builder.let(ir.reinterpret(both, I8))
            spare = fields.type.element.bits - 4
            low = ir.apply(Kind.SHRSI, ir.apply(Kind.SHLI, fields, spare), spare)
            for each in (low, ir.apply(Kind.SHRSI, fields, 4)):
                yield builder.let(ir.reinterpret(each, both.type.element))


class _AcrossNibbles(_Nibbles, AcrossDot):
    pass


@dataclass(frozen=True)
class _DualNibbles(_Halved, DualDot):
    """A halfword spreads to the upper nibbles of a word, so totals are 16 times too large."""

    def pack(self, weights: Array) -> Array:
        words = (
            np.ascontiguousarray(super().pack(weights)).view(np.int8).reshape(len(weights), -1, 4)
        )
        return _nibbles(words[..., 2:], words[..., :2])

    def words(self, builder: LoopBuilder, place: Place, offsets: Sequence[int]) -> Iterator[Expr]:
        loaded = [builder.load(ValueType(I16), place, offset) for offset in offsets]
        for bits in loaded:
            half = builder.cast(Kind.EXTUI, bits, I32)
            spread = ir.apply(Kind.ORI, half, ir.apply(Kind.SHLI, half, 20))
            yield builder.apply(Kind.ANDI, spread, 0xF0F0F0F0)

    def unpack_totals(self, builder: LoopBuilder, totals: Sequence[Expr]) -> list[Expr]:
        return [builder.apply(Kind.SHRSI, total, 4) for total in totals]


class _DualNibblesOnBytes(_DualNibbles, DualDotOnBytes):
    pass


_FOR_INTEGERS: dict[type[Multiplier], type[Multiplier]] = {
    Multiplier: _Nibbles,
    AcrossDot: _AcrossNibbles,
    DualDot: _DualNibbles,
    DualDotOnBytes: _DualNibblesOnBytes,
}


def can_halve(multiplier: Multiplier, weights: Array, activation: Factor) -> bool:
    """`weights` are [group][channel][tap]."""
    target = multiplier.target
    if not target.is_microcontroller or weights.size < _LEAST_WEIGHTS:
        return False
    if multiplier.total == F32:
        # Each Arm FPU that fuses also widens an f16; portable C cannot say so.
        widens = target.architecture == "arm" and target.has_fma and target.keeps_order
        is_in_range = widens and np.abs(weights).max() <= np.finfo(np.float16).max
        return bool(is_in_range and (weights.astype(np.float16) == weights).all())
    if multiplier.total != I32 or multiplier.lanes > 1 or weights.shape[1] == 1:
        return False
    if isinstance(multiplier, AcrossDot) and multiplier.field != I8:
        return False
    largest = 16 * 8 * weights.shape[2] * max(map(abs, activation.limits))
    return bool(weights.min() >= -8 and weights.max() <= 7 and largest < 1 << 31)


def halved(multiplier: Multiplier) -> Multiplier:
    if multiplier.total == F32:
        return _HalfFloats(**vars(multiplier))
    return _FOR_INTEGERS[type(multiplier)](**vars(replace(multiplier, column_multiple=2)))
