"""Describes the Vulkan device of this machine: the one that the C runtime would choose."""

from __future__ import annotations

import ctypes
import functools
import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_int32, c_uint32, c_void_p
from typing import Any

from aot.errors import ToolError
from aot.targets import vulkan_features as vulkan
from aot.targets.gpu import Gpu, Mma

_LOADER = "libvulkan.so.1"
_NEWEST_MINOR = max(vulkan.SPIRV_MINORS)
_PREFERENCE = {2: 3, 1: 2, 3: 1}  # by VkPhysicalDeviceType: discrete, integrated, virtual
_COMPUTE_QUEUE, _COMPUTE_STAGE, _SUBGROUP_SCOPE = 0x2, 0x20, 3
_PROPERTIES_2, _SUBGROUPS, _SUBGROUP_SIZES, _MATRIX = 1000059001, 1000094000, 1000225000, 1000506001
_HEAD = struct.Struct("IP")  # how an extensible structure starts
_ROOM_BYTES = 1024  # more than any structure here takes
_NAME_BYTES = 256
# Offsets in VkPhysicalDeviceProperties. The last is that of its limits on compute shaders.
_TYPE_AT, _NAME_AT, _COMPUTE_LIMITS_AT = 16, 20, 296 + 216

# The capabilities that each member of a set of the description stands for.
_MEMBERS = {
    "compute": {
        "fp64": "Float64",
        "fp32": "",
        "fp16": "Float16",
        "int64": "Int64",
        "int32": "",
        "int16": "Int16",
        "int8": "Int8",
    },
    "storage": {
        "b64": "Int64",
        "b32": "",
        "b16": "StorageBuffer16BitAccess",
        "b8": "StorageBuffer8BitAccess",
    },
    "subgroup": {
        "shuffle": "GroupNonUniformShuffle GroupNonUniformShuffleRelative",
        "arithmetic": "GroupNonUniformArithmetic",
    },
    "dot": {"dp4xi8toi32": "DotProduct"},
}


def local_gpu() -> Gpu:
    return _describe_device(os.environ.get("AOT_VULKAN_DEVICE", ""))


@functools.cache
def _describe_device(wanted: str) -> Gpu:
    with _open_instance() as instance:
        handles = instance.listed("vkEnumeratePhysicalDevices", [instance.handle], "P")
        devices = [_Device(instance, c_void_p(handle)) for (handle,) in handles]
        usable = [each for each in devices if wanted in each.name and each.computes()]
        if not usable and wanted and devices:
            raise ToolError(
                f"no Vulkan device has {wanted!r} in its name, as AOT_VULKAN_DEVICE asks"
            )
        if not usable:
            raise _without("driver with a device that computes", "mesa-vulkan-drivers")
        return max(usable, key=lambda each: _PREFERENCE.get(each.type, 0)).describe()


def _without(part: str, package: str) -> ToolError:
    return ToolError(
        f"--gpu local finds no Vulkan {part}; install one (on Debian, {package}), or name a GPU"
    )


def _structure(type_: int, following: int = 0) -> ctypes.Array[ctypes.c_char]:
    return ctypes.create_string_buffer(_HEAD.pack(type_, following), _ROOM_BYTES)


class _Instance:
    def __init__(self, loader: ctypes.CDLL) -> None:
        self._address_of = loader.vkGetInstanceProcAddr
        self._address_of.argtypes, self._address_of.restype = (c_void_p, c_char_p), c_void_p
        self.handle = c_void_p()

    def call(self, name: str, *arguments: object) -> int:
        """Every argument is a pointer."""
        address = self._address_of(self.handle, name.encode())
        if not address:
            raise ToolError(f"the Vulkan loader lacks {name}; aot needs Vulkan 1.1")
        return int(ctypes.CFUNCTYPE(c_int32, *[c_void_p] * len(arguments))(address)(*arguments))

    def listed(
        self, name: str, arguments: list[Any], layout: str, start: bytes = b""
    ) -> list[tuple[Any, ...]]:
        """What one of the functions that fill an array gives. Each item is set to `start` first."""
        count, size = c_uint32(), struct.calcsize(layout)
        self.call(name, *arguments, byref(count), None)
        items = ctypes.create_string_buffer(start.ljust(size, b"\0") * count.value)
        self.call(name, *arguments, byref(count), items)
        return list(struct.iter_unpack(layout, items.raw[: size * count.value]))


@contextmanager
def _open_instance() -> Iterator[_Instance]:
    try:
        instance = _Instance(ctypes.CDLL(_LOADER))
    except OSError:
        raise _without("loader", "libvulkan1") from None
    version = 1 << 22 | _NEWEST_MINOR << 12
    application = ctypes.create_string_buffer(struct.pack("IPPIPII", 0, 0, 0, 0, 0, 0, version))
    fields = struct.pack("IPIPIPIP", 1, 0, 0, ctypes.addressof(application), 0, 0, 0, 0)
    handle = c_void_p()
    if instance.call("vkCreateInstance", ctypes.create_string_buffer(fields), None, byref(handle)):
        raise _without("driver", "mesa-vulkan-drivers")
    instance.handle = handle
    try:
        yield instance
    finally:
        instance.call("vkDestroyInstance", handle, None)


class _Device:
    def __init__(self, instance: _Instance, handle: c_void_p) -> None:
        self.instance, self.handle = instance, handle
        self.properties = ctypes.create_string_buffer(_ROOM_BYTES)
        instance.call("vkGetPhysicalDeviceProperties", handle, self.properties)
        (version,) = struct.unpack_from("I", self.properties)
        (self.type,) = struct.unpack_from("I", self.properties, _TYPE_AT)
        self.minor = min(version >> 12 & 0x3FF, _NEWEST_MINOR)
        self.name = _text(self.properties.raw[_NAME_AT : _NAME_AT + _NAME_BYTES])
        listed = instance.listed("vkEnumerateDeviceExtensionProperties", [handle, None], "256sI")
        self.extensions = {_text(name) for name, _ in listed}

    def computes(self) -> bool:
        name = "vkGetPhysicalDeviceQueueFamilyProperties"
        families = self.instance.listed(name, [self.handle], "6I")
        return any(flags & _COMPUTE_QUEUE for flags, *_ in families)

    def query(self, structure: int, is_property: bool = True) -> tuple[int, ...]:
        """The words of a structure of properties or of features."""
        kind, head_type = (
            ("Properties", _PROPERTIES_2) if is_property else ("Features", vulkan.FEATURES_2)
        )
        own = _structure(structure)
        head = own if structure == head_type else _structure(head_type, ctypes.addressof(own))
        self.instance.call(f"vkGetPhysicalDevice{kind}2", self.handle, head)
        return struct.unpack_from("64I", own, _HEAD.size)

    def has(self, feature: vulkan.Feature) -> bool:
        is_core = feature.extension is None or 0 < feature.core_minor <= self.minor
        is_known = is_core or feature.extension in self.extensions
        return is_known and bool(self.query(feature.structure, feature.is_property)[feature.index])

    def subgroup_sizes(self) -> tuple[int, ...]:
        if self.has(vulkan.SUBGROUP_SIZE_CONTROL[0]):
            least, most, _, stages, *_ = self.query(_SUBGROUP_SIZES)
            if stages & _COMPUTE_STAGE:
                return tuple(1 << n for n in range(most.bit_length()) if 1 << n >= least)
        return self.query(_SUBGROUPS)[:1]

    def matrices(self) -> tuple[Mma, ...]:
        name = "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"
        rows = self.instance.listed(name, [self.handle], "IP9I0P", _HEAD.pack(_MATRIX, 0))
        types = {number: name.upper() for name, number in vulkan.COMPONENT_TYPES.items()}
        names = (
            f"KHR_{types[total]}_{m}x{n}x{k}_{types[left]}"
            for _, _, m, n, k, left, right, total, result, saturates, scope in rows
            if (right, result, saturates, scope) == (left, total, False, _SUBGROUP_SCOPE)
            and {left, total} <= types.keys()
        )
        return tuple(map(Mma.named, dict.fromkeys(names)))

    def describe(self) -> Gpu:
        if self.minor < 1:
            raise ToolError(f"{self.name} has Vulkan 1.0, and aot needs 1.1")
        operations = self.query(_SUBGROUPS)[2]
        offered = {name for name, each in vulkan.FEATURES.items() if each and self.has(each)}
        offered |= {name for name, bit in vulkan.SUBGROUP_OPERATIONS.items() if operations & bit}
        sets: dict[str, Any] = {
            field: frozenset(name for name in members if offered.issuperset(members[name].split()))
            for field, members in _MEMBERS.items()
        }
        features = f"spirv:v1.{vulkan.SPIRV_MINORS[self.minor]},cap:Shader"
        if "SignedZeroInfNanPreserve" in offered:
            features += ",cap:SignedZeroInfNanPreserve,ext:SPV_KHR_float_controls"
        words = struct.unpack_from("8I", self.properties, _COMPUTE_LIMITS_AT)
        limits = tuple(min(word, 2**31 - 1) for word in words)
        return Gpu(
            arch="-".join(re.findall("[a-z0-9]+", self.name.partition(" (LLVM")[0].lower())),
            features=features,
            **sets,
            mma=self.matrices() if {"CooperativeMatrixKHR", "VulkanMemoryModel"} <= offered else (),
            subgroup_size_choices=self.subgroup_sizes(),
            max_workgroup_memory_bytes=limits[0],
            max_workgroup_counts=limits[1:4],
            max_thread_count_per_workgroup=limits[4],
            max_workgroup_sizes=limits[5:],
        )


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace")
