"""The FlatBuffer that names a module's exports and dispatch sites.

The `flatbuffers` package checks no offset, and a damaged file must give an error, not garbage.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass

IDENTIFIER = b"IDBD"
_LONGEST_NAME = 1024  # the views repeat a name for every site and workgroup
_MOST_REREADS = 64  # exports may share a text, and each gets a copy of it


@dataclass(frozen=True)
class Export:
    name: str
    target: str | None = None
    layout: str | None = None
    source: str | None = None


@dataclass(frozen=True)
class Metadata:
    exports: tuple[Export, ...]
    sites: tuple[int, ...]  # for each dispatch in the program, which export it runs

    @property
    def site_names(self) -> list[str]:
        return [self.exports[export].name for export in self.sites]


def parse_metadata(data: bytes) -> Metadata:
    """Raises ValueError, with the cause, if `data` is malformed."""
    if data[4:8] != IDENTIFIER:
        raise ValueError("its identifier is not IDBD")
    root = _Table(data, 0)
    if version := root.integer(0):
        raise ValueError(f"its version is {version}, not 0")
    exports, text_size = [], 0
    for each in root.tables(2):
        name, *others = texts = [each.string(field) for field in range(4)]
        text_size += sum(len(text or "") for text in texts)
        if text_size > _MOST_REREADS * len(data):
            raise ValueError("its exports repeat one text until it far outgrows the file")
        exports.append(Export((name or "")[:_LONGEST_NAME], *others))
    sites = tuple(each.integer(0) for each in root.tables(3))
    for site, export in enumerate(sites):
        if export >= len(exports):
            raise ValueError(f"site {site} names export {export}, but there are {len(exports)}")
    return Metadata(tuple(exports), sites)


class _Table:
    def __init__(self, data: bytes, reference: int) -> None:
        self._data = data
        self._position = self._follow(reference)
        self._vtable = self._position - self._read("i", self._position)

    def integer(self, field: int) -> int:
        position = self._field(field)
        return 0 if position is None else self._read("I", position)

    def string(self, field: int) -> str | None:
        span = self._vector(field, 1)
        return None if span is None else self._data[span.start : span.stop].decode(errors="replace")

    def tables(self, field: int) -> list[_Table]:
        return [_Table(self._data, reference) for reference in self._vector(field, 4) or ()]

    def _vector(self, field: int, item_bytes: int) -> range | None:
        reference = self._field(field)
        if reference is None:
            return None
        start = self._follow(reference) + 4
        end = start + item_bytes * self._read("I", start - 4)
        if end > len(self._data):
            raise ValueError("a string or vector runs past its end")
        return range(start, end, item_bytes)

    def _field(self, field: int) -> int | None:
        slot = 4 + 2 * field
        offset = self._read("H", self._vtable + slot) if slot < self._read("H", self._vtable) else 0
        return self._position + offset if offset else None

    def _follow(self, reference: int) -> int:
        return reference + self._read("I", reference)

    def _read(self, code: str, position: int) -> int:
        if not 0 <= position <= len(self._data) - struct.calcsize(code):
            raise ValueError("an offset points outside it")
        return int(struct.unpack_from(f"<{code}", self._data, position)[0])
