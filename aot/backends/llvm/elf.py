"""Joins 64-bit ELF objects and constants into one object, as `ld -r` would with no sections merged.

The objects are LLVM's own: little-endian, with RELA relocations and no section groups.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from aot.errors import ModelError

_FILE_HEADER = struct.Struct("<40sQ12sHH")  # with the section table's offset, count and names
_SECTION_HEADER = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_RELOCATION = struct.Struct("<QIIq")
_PROGBITS, _SYMTAB, _STRTAB, _RELA = 1, 2, 3, 4
_ALLOCATED = 2
_GLOBAL_OBJECT = 0x11
_FIRST_RESERVED_INDEX = 0xFF00
# The joined object starts with the null section, the strings and the symbols.
_STRINGS_INDEX, _SYMBOLS_INDEX = 1, 2


class Constant(NamedTuple):
    symbol: str
    section: str
    data: bytes


@dataclass
class _Section:
    name: bytes = b""
    kind: int = 0
    flags: int = 0
    pieces: list[bytes] = field(default_factory=list)
    size: int = 0
    link: int = 0
    info: int = 0
    alignment: int = 0
    entry_bytes: int = 0

    def append(self, data: bytes, alignment: int = 1) -> int:
        """Gives the offset of `data`, which is not copied."""
        padding = bytes(-self.size % alignment)
        self.pieces += [padding, data]
        self.size += len(padding) + len(data)
        return self.size - len(data)


class _Symbol(NamedTuple):
    name: bytes = b""
    info: int = 0
    visibility: int = 0
    section: int = 0
    value: int = 0
    size: int = 0


def _string(table: bytes, offset: int) -> bytes:
    return table[offset : table.index(0, offset)]


def _read(data: bytes) -> tuple[list[_Section], list[_Symbol]]:
    """Each section has one piece."""
    _, start, _, count, names_index = _FILE_HEADER.unpack_from(data)
    rows = [*_SECTION_HEADER.iter_unpack(data[start : start + count * _SECTION_HEADER.size])]
    names = data[rows[names_index][4] :]
    sections = [
        _Section(_string(names, name), kind, flags, [data[offset : offset + size]], size, *rest)
        for name, kind, flags, _, offset, size, *rest in rows
    ]
    symbols = [
        _Symbol(_string(sections[table.link].pieces[0], name), *rest)
        for table in sections
        if table.kind == _SYMTAB
        for name, *rest in _SYMBOL.iter_unpack(table.pieces[0])
    ]
    return sections, symbols


class _Joined:
    def __init__(self) -> None:
        self.strings = _Section(b".strtab", _STRTAB, alignment=1)
        self.table = _Section(
            b".symtab", _SYMTAB, link=_STRINGS_INDEX, alignment=8, entry_bytes=_SYMBOL.size
        )
        self.sections = [_Section(), self.strings, self.table]
        self.locals = [_Symbol()]
        self.globals: dict[bytes, _Symbol] = {}
        # Each table's symbols, by their old index: a local one's new index, or a global one's name.
        self.relocations: list[tuple[_Section, list[int | bytes]]] = []

    def add_object(self, data: bytes, is_first: bool) -> None:
        sections, symbols = _read(data)
        used = {symbol.section for symbol in symbols}
        moved: dict[int, int] = {}
        for index, section in enumerate(sections):
            is_wanted = is_first or section.size or index in used
            if index and is_wanted and section.kind not in (_SYMTAB, _STRTAB):
                moved[index] = len(self.sections)
                self.sections.append(section)
        renamed = [
            self.add_symbol(symbol._replace(section=moved.get(symbol.section, symbol.section)))
            for symbol in symbols[1:]
        ]
        for section in sections:
            if section.kind == _RELA:
                section.link, section.info = _SYMBOLS_INDEX, moved[section.info]
                self.relocations.append((section, [0, *renamed]))

    def add_symbol(self, symbol: _Symbol) -> int | bytes:
        if not symbol.info >> 4:
            self.locals.append(symbol)
            return len(self.locals) - 1
        if symbol.section or symbol.name not in self.globals:
            self.globals[symbol.name] = symbol
        return symbol.name

    def add_constants(self, constants: Iterable[Constant], alignment: int) -> None:
        indices: dict[str, int] = {}
        for symbol, name, data in constants:
            index = indices.setdefault(name, len(self.sections))
            if index == len(self.sections):
                section = _Section(name.encode(), _PROGBITS, _ALLOCATED, alignment=alignment)
                self.sections.append(section)
            offset = self.sections[index].append(data, alignment)
            self.add_symbol(_Symbol(symbol.encode(), _GLOBAL_OBJECT, 0, index, offset, len(data)))

    def write_tables(self) -> None:
        self.table.info = len(self.locals)
        for name, *rest in [*self.locals, *self.globals.values()]:
            self.table.append(_SYMBOL.pack(self.strings.append(name + b"\0"), *rest))
        places = {name: index for index, name in enumerate(self.globals, len(self.locals))}
        for section, renamed in self.relocations:
            indices = [each if isinstance(each, int) else places[each] for each in renamed]
            section.pieces = [
                _RELOCATION.pack(offset, kind, indices[symbol], addend)
                for offset, kind, symbol, addend in _RELOCATION.iter_unpack(section.pieces[0])
            ]

    def to_bytes(self, like: bytes) -> bytes:
        """`like` is an object for the same machine."""
        if len(self.sections) >= _FIRST_RESERVED_INDEX:
            raise ModelError("there are too many kernels for one object; use --kernels c")
        self.write_tables()
        names = [self.strings.append(section.name + b"\0") for section in self.sections[1:]]
        file, headers = _Section(size=_FILE_HEADER.size), [bytes(_SECTION_HEADER.size)]
        for name, each in zip(names, self.sections[1:], strict=True):
            offset = file.append(b"", max(1, each.alignment))
            file.pieces += each.pieces
            file.size += each.size
            fields = each.size, each.link, each.info, each.alignment, each.entry_bytes
            headers.append(_SECTION_HEADER.pack(name, each.kind, each.flags, 0, offset, *fields))
        start = file.append(b"".join(headers), 8)
        before, _, between, _, _ = _FILE_HEADER.unpack_from(like)
        header = _FILE_HEADER.pack(before, start, between, len(headers), _STRINGS_INDEX)
        return b"".join([header, *file.pieces])


def join_objects(objects: Sequence[bytes], constants: Iterable[Constant], alignment: int) -> bytes:
    """There must be at least one object. Constants that name the same section share it."""
    joined = _Joined()
    for number, data in enumerate(objects):
        joined.add_object(data, is_first=not number)
    joined.add_constants(constants, alignment)
    return joined.to_bytes(objects[0])
