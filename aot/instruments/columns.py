"""Formats many lines at once, as a matrix of characters with a row for each line.

A NUL stands for no character, so that every column can have one width.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from aot.ir.attributes import Array

_HEX_PAIRS = np.array([f"{byte:02X}" for byte in range(256)], "S2")


def hexadecimal(numbers: Array) -> Array:
    """Sixteen upper-case digits."""
    return _HEX_PAIRS[numbers.astype(">u8").view(np.uint8).reshape(-1, 8)].view(np.uint8)


def decimal(numbers: Array) -> Array:
    width = len(str(numbers.max(initial=0)))
    powers = 10 ** np.arange(width - 1, -1, -1, dtype=np.uint64)
    leading = numbers[:, None] // powers
    digits: Array = (leading % 10).astype(np.uint8) + ord("0")
    digits[:, :-1] *= leading[:, :-1] > 0
    return digits


def chosen(texts: Sequence[str], indices: Array) -> Array:
    table = np.array([text.replace("\n", " ").encode() for text in texts], "S")
    return table[indices].view(np.uint8).reshape(-1, table.itemsize)


def fill(template: str, *columns: Array) -> list[bytes]:
    """One line for each row of the columns, which take the places of the template's `%`s."""
    rows = len(columns[0])
    literals = [np.frombuffer(each.encode(), np.uint8) for each in f"{template}\n".split("%")]
    parts = [np.broadcast_to(each, (rows, len(each))) for each in literals]
    for position, column in enumerate(columns):
        parts.insert(2 * position + 1, column)
    return np.hstack(parts).tobytes().replace(b"\0", b"").split(b"\n")[:-1]
