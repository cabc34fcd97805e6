"""Values from text, from raw files and from .npy files."""

from __future__ import annotations

import io
import math
import re
import tokenize

import numpy as np

from aot.cli.values.value import Value, parse_element_type, type_text, wrap
from aot.errors import UsageError
from aot.files import read_file
from aot.ir.attributes import Array
from aot.ir.types import (
    BF16,
    ComplexType,
    FloatType,
    IntegerType,
    ScalarType,
    numpy_dtype,
    storage_bits,
)
from aot.limits import shape_problem

_TYPED = re.compile(r"&?((?:[0-9]{1,19}x)*)([a-z][a-z0-9<>]*)(?:=(.*))?", re.DOTALL)
_SEPARATORS = re.compile(r"[\s,\[\]]+")
_BARE_WORDS = ("true", "false", "inf", "infinity", "nan")
_BOOLEANS = {"0": False, "00": False, "false": False, "1": True, "01": True, "true": True}
_EXAMPLE = "write it like 2x2xf32=1,2,3,4 or @values.npy"


class ValueReader:
    """Remembers how far each file has been read, so that `+FILE` goes on from there."""

    def __init__(self) -> None:
        self._files: dict[str, io.BytesIO] = {}

    def read(self, text: str, bare_type: ScalarType | None = None) -> list[Value]:
        """One value, or those of a whole file for `*FILE`. A bare number gets `bare_type`."""
        text = text.strip()
        if len(text) > 1 and text[0] == text[-1] == '"':
            text = text[1:-1]
        if bare_type is not None and _is_bare_number(text):
            return [Value(_parse_elements(text, (), bare_type), bare_type)]
        if text.startswith("*"):
            file = self._open(text)
            values = []
            while file.tell() < len(file.getbuffer()):
                values.append(_read_npy(file, text[1:]))
            return values
        if text.startswith(("@", "+")):
            return [_read_npy(self._open(text), text[1:])]
        typed = _TYPED.fullmatch(text)
        if typed is None:
            raise UsageError(f"{_shorten(text)!r} is not a value; {_EXAMPLE}")
        shape = tuple(int(extent) for extent in typed[1].split("x")[:-1])
        if problem := shape_problem(shape):
            raise UsageError(f"{_shorten(text)!r} {problem}")
        element = parse_element_type(typed[2])
        content = typed[3] or ""
        if content.startswith(("@", "+")) and not _is_bare_number(_SEPARATORS.split(content)[0]):
            return [Value(_read_raw(self._open(content), content[1:], shape, element), element)]
        return [Value(_parse_elements(content, shape, element), element)]

    def read_one(self, text: str) -> Value:
        values = self.read(text)
        if len(values) != 1:
            raise UsageError(f"{text} holds {len(values)} arrays, where one is needed")
        return values[0]

    def _open(self, reference: str) -> io.BytesIO:
        path = reference[1:]
        if reference[0] != "+" or path not in self._files:
            try:
                self._files[path] = io.BytesIO(read_file(path))
            except OSError as error:
                raise UsageError(f"cannot read {path}: {error.strerror}") from None
        return self._files[path]


def _is_bare_number(text: str) -> bool:
    number = re.fullmatch(r"[-+]?(0[xX][0-9a-fA-F.pP+-]+|[0-9.][0-9.eE+-]*[ij]?)", text)
    return number is not None or text.lstrip("+-").lower() in _BARE_WORDS


def _read_npy(file: io.BytesIO, path: str) -> Value:
    if file.getvalue().startswith(b"PK"):
        raise UsageError(f"{path} is a .npz or other archive; save each array with numpy.save")
    if file.tell() and file.tell() == len(file.getbuffer()):
        raise UsageError(f"{path} holds no more arrays")
    try:
        _check_npy_header(file)
        array = np.lib.format.read_array(file, allow_pickle=False)
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:  # a header is Python
        raise UsageError(
            f"cannot read {path} as a .npy file: {error}; raw data needs a type, as in 4xf32=@FILE"
        ) from None
    if array.dtype == np.dtype("V2"):  # the format has no name for bfloat16
        array = array.view(numpy_dtype(BF16))
    elif array.dtype.kind not in "biufc" or array.dtype.char in "gG":
        raise UsageError(f"{path} holds {array.dtype}, which is not a tensor's element type")
    return Value.of(array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("=")))


def _check_npy_header(file: io.BytesIO) -> None:
    """NumPy allocates what a header asks for before it finds that the file is shorter."""
    start, npy = file.tell(), np.lib.format
    is_first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if problem := shape_problem(shape):
        raise ValueError(f"its array {problem}")
    needed, left = math.prod(shape) * dtype.itemsize, len(file.getbuffer()) - file.tell()
    if needed > left and not dtype.hasobject:
        raise ValueError(f"its array takes {needed} bytes, but the file ends after {left}")
    file.seek(start)


def _read_raw(file: io.BytesIO, path: str, shape: tuple[int, ...], element: ScalarType) -> Array:
    if file.getvalue().startswith(np.lib.format.MAGIC_PREFIX):
        raise UsageError(f"{path} is a .npy file, which carries its own type; write just @{path}")
    count, bits = math.prod(shape), storage_bits(element)
    size = -(-count * bits // 8)
    data = file.read(size)
    if len(data) < size:
        raise UsageError(f"{type_text(shape, element)} takes {size} bytes; {path} has {len(data)}")
    if not isinstance(element, IntegerType):
        return np.frombuffer(data, numpy_dtype(element)).reshape(shape)
    fields = np.frombuffer(data, f"u{max(1, bits // 8)}")
    if bits < 8:
        fields = (fields[:, None] >> np.arange(0, 8, bits, dtype=np.uint8)).ravel()[:count]
    return wrap(fields.astype(numpy_dtype(element)), element).reshape(shape)


def _parse_elements(text: str, shape: tuple[int, ...], element: ScalarType) -> Array:
    """All the elements, one for a splat, or none for zeros."""
    words = [word for word in _SEPARATORS.split(text) if word]
    count = math.prod(shape)
    if len(words) not in (0, 1, count):
        wanted = type_text(shape, element)
        raise UsageError(f"{wanted} has {count} elements, but {len(words)} are given")
    numbers = [_parse_element(word, element) for word in words] or [0]
    with np.errstate(over="ignore"):
        array = np.array(numbers, numpy_dtype(element))
    if isinstance(element, FloatType):
        for word, number, stored in zip(words, numbers, array, strict=False):
            if np.isfinite(number) and not np.isfinite(stored):
                raise UsageError(f"{word} does not fit in {element}")
    try:
        return array.reshape(shape) if len(words) == count > 0 else np.full(shape, array[0])
    except MemoryError:
        raise UsageError(f"{type_text(shape, element)} does not fit in memory") from None


def _parse_element(word: str, element: ScalarType) -> complex:
    try:
        if isinstance(element, FloatType):
            return float.fromhex(word) if "x" in word.lower() else float(word)
        if isinstance(element, ComplexType):
            return _parse_complex(word, element)
        if element.bits == 1:
            return _BOOLEANS[word.lower()]
        number = int(word, 8 if re.fullmatch(r"[-+]?0[0-9]+", word) else 0)
    except (ValueError, KeyError, OverflowError):
        raise UsageError(f"{_shorten(word)!r} is not a value of type {element}") from None
    sign = element.sign if isinstance(element, IntegerType) else "s"
    half = 1 << element.bits - 1
    if not (0 if sign == "u" else -half) <= number < (half if sign == "s" else 2 * half):
        raise UsageError(f"{word} does not fit in {element}")
    return number - 2 * half if sign != "u" and number >= half else number


def _parse_complex(word: str, element: ComplexType) -> complex:
    if re.fullmatch(rf"[0-9a-fA-F]{{{element.bits // 4}}}", word):
        return complex(np.frombuffer(bytes.fromhex(word), numpy_dtype(element))[0])
    return complex(re.sub(r"i(?=\)?$)", "j", word))


def _shorten(text: str) -> str:
    return text if len(text) <= 40 else f"{text[:37]}..."
