"""The named targets, and how the options that adjust one become a `Target`."""

from __future__ import annotations

import functools
import platform
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from aot.errors import UsageError, did_you_mean
from aot.options import Options
from aot.targets.cpus import AARCH64, ARM, CACHE_KIB, RISCV, X86_64, Architecture
from aot.targets.description import DotProduct, Target
from aot.targets.gpu_catalog import GPU_TARGETS, VULKAN, resolve_gpu_target

HOST = "host"


@dataclass(frozen=True)
class Preset:
    """What a target's name stands for before any adjustment."""

    summary: str
    architecture: Architecture
    triple: str
    cpu: str
    features: tuple[str, ...] = ()


def _cortex_m(summary: str, version: str, cpu: str, *features: str) -> Preset:
    return Preset(summary, ARM, f"thumbv{version}-unknown-none-eabi", cpu, features)


PRESETS = {
    "x86-64-v3": Preset(
        "Linux on x86-64 with AVX2 and FMA", X86_64, "x86_64-unknown-linux-gnu", "x86-64-v3"
    ),
    "aarch64": Preset(
        "Linux on 64-bit Arm with Neon", AARCH64, "aarch64-unknown-linux-gnu", "generic"
    ),
    "cortex-m0plus": _cortex_m("Armv6-M, bare metal", "6m", "cortex-m0plus", "+strict-align"),
    "cortex-m3": _cortex_m("Armv7-M, bare metal", "7m", "cortex-m3"),
    "cortex-m4": _cortex_m("Armv7E-M with DSP and FPU, bare metal", "7em", "cortex-m4"),
    "cortex-m7": _cortex_m("Armv7E-M with DSP and 64-bit FPU, bare metal", "7em", "cortex-m7"),
    "cortex-m33": _cortex_m("Armv8-M with DSP and FPU, bare metal", "8m.main", "cortex-m33"),
    "cortex-m55": _cortex_m("Armv8.1-M with Helium, bare metal", "8.1m.main", "cortex-m55"),
    "rv32imac": Preset(
        "32-bit RISC-V without FPU, bare metal",
        RISCV,
        "riscv32-unknown-none-elf",
        "generic-rv32",
        ("+m", "+a", "+c"),
    ),
    "rv64gcv": Preset(
        "64-bit RISC-V with vectors, bare metal",
        RISCV,
        "riscv64-unknown-none-elf",
        "generic-rv64",
        ("+m", "+a", "+f", "+d", "+c", "+v"),
    ),
}
TARGET_NAMES = (HOST, *PRESETS, *GPU_TARGETS)

# Cores that run the code of a preset other than their namesake, or need another triple.
_ARM_RELATIVES = {
    "cortex-m0": "cortex-m0plus",
    "cortex-m23": "cortex-m0plus",
    "cortex-m35p": "cortex-m33",
    "cortex-m85": "cortex-m55",
}
_RV32_CPUS = ("generic-rv32", "sifive-e31", "sifive-e34", "sifive-e76")


def resolve_target(options: Options) -> Target:
    """Resolving a result's own name, CPU, features, triple, float ABI and GPU gives it again."""
    if options.target in GPU_TARGETS or options.gpu is not None:
        return resolve_gpu_target(VULKAN if options.target == HOST else options.target, options)
    name, preset = _choose_preset(options)
    cpu = _choose_cpu(name, preset, options.cpu)
    is_detected = name == HOST and options.cpu in (None, HOST)
    inherited = preset.features if name != HOST or is_detected else ()
    given = _parse_features(options.features or "", preset.architecture)
    features = _merge([*inherited, *given])
    triple = _choose_triple(name, preset, options.triple)
    if preset.architecture is ARM:
        if options.triple and options.float_abi is None and triple.endswith("hf"):
            options = replace(options, float_abi="hard")
        elif options.triple and options.float_abi is None:
            has_registers = "fpregs" in ARM.enabled(cpu, features)
            options = replace(options, float_abi="softfp" if has_registers else "soft")
        return _describe_arm(name, triple, cpu, features, options.float_abi)
    if preset.architecture is RISCV:
        return _describe_riscv(name, triple, cpu, features, options.float_abi)
    if options.float_abi not in (None, "hard"):
        raise UsageError(f"target {name} has only the hard float ABI")
    return _describe_linux(name, preset.architecture, triple, cpu, features)


def summary_of(name: str) -> str:
    if name in GPU_TARGETS:
        return GPU_TARGETS[name][0]
    return "this machine, with every feature it has" if name == HOST else PRESETS[name].summary


def is_native(target: Target) -> bool:
    """Whether `target` is an operating system on this machine's architecture."""
    return not target.is_microcontroller and target.architecture == _host().architecture.name


def missing_host_features(target: Target) -> list[str]:
    """The features that a native target's code may use and this machine lacks."""
    host = _host()
    needed = host.architecture.enabled(target.cpu, target.features)
    return sorted(needed - host.architecture.enabled(host.cpu, host.features))


@functools.cache
def _host() -> Preset:
    # Imported here because it takes 70 ms, which a cross compile need not spend.
    import llvmlite.binding as llvm

    machine = platform.machine()
    if machine not in ("x86_64", "aarch64") or platform.system() != "Linux":
        raise UsageError(
            f"this machine ({platform.system()} on {machine}) is not a target; "
            f"choose from {', '.join(PRESETS)}"
        )
    architecture, baseline = (X86_64, "x86-64") if machine == "x86_64" else (AARCH64, "generic")
    cpu = llvm.get_host_cpu_name()
    cpu = cpu if cpu in architecture.cpus else baseline
    # A virtual machine may hide features of its CPU, so the name alone is not to be trusted.
    expected, detected = architecture.enabled(cpu, ()), llvm.get_host_cpu_features()
    features = tuple(
        ("+" if detected[feature] else "-") + feature
        for feature in architecture.features
        if feature in detected and detected[feature] != (feature in expected)
    )
    return Preset("", architecture, f"{machine}-unknown-linux-gnu", cpu, features)


def _choose_preset(options: Options) -> tuple[str, Preset]:
    name = options.target
    if name == HOST:
        # As in IREE, a triple alone is enough to cross-compile.
        machine = _machine_of(options.triple) if options.triple else None
        if machine is None or machine == _machine_of(_host().triple):
            return HOST, _host()
        matching = [key for key, each in PRESETS.items() if _machine_of(each.triple) == machine]
        if not matching:
            machines = sorted({_machine_of(each.triple) for each in PRESETS.values()})
            raise UsageError(
                f"triple {options.triple!r} is not supported; "
                f"its first part must be one of {', '.join(machines)}"
            )
        name = options.cpu if options.cpu in matching else matching[0]
    if name not in PRESETS:
        remedy = did_you_mean(name, TARGET_NAMES) or f"; choose from {', '.join(TARGET_NAMES)}"
        raise UsageError(f"unknown target {name!r}{remedy}")
    return name, PRESETS[name]


def _machine_of(triple: str) -> str:
    machine = triple.split("-")[0]
    return re.sub(r"^armv", "thumbv", {"arm64": "aarch64"}.get(machine, machine))


def _choose_cpu(name: str, preset: Preset, cpu: str | None) -> str:
    known = preset.architecture.cpus
    if cpu is None or (cpu, name) == (HOST, HOST) or (cpu == "generic" and cpu not in known):
        return preset.cpu
    if cpu not in known:
        remedy = did_you_mean(cpu, known) or f"; choose from {', '.join(known)}"
        if cpu in PRESETS:
            remedy = f"; use --target {cpu}"
        raise UsageError(f"unknown CPU {cpu!r} for target {name}{remedy}")
    family = name
    if preset.architecture is ARM:
        family = _ARM_RELATIVES.get(cpu, cpu)
    elif preset.architecture is RISCV:
        family = "rv32imac" if cpu in _RV32_CPUS else "rv64gcv"
    if family != name:
        raise UsageError(f"CPU {cpu!r} does not belong to target {name}; use --target {family}")
    return "x86-64" if (preset.architecture, cpu) == (X86_64, "generic") else cpu


def _parse_features(text: str, architecture: Architecture) -> list[str]:
    switches = [part if part[0] in "+-" else f"+{part}" for part in text.replace(",", " ").split()]
    for switch in switches:
        if switch[1:] not in architecture.features:
            known = architecture.features
            remedy = did_you_mean(switch[1:], known) or f"; choose from {', '.join(known)}"
            raise UsageError(f"unknown feature {switch[1:]!r} for {architecture.name}{remedy}")
    return switches


def _merge(switches: Iterable[str]) -> tuple[str, ...]:
    """Each feature's last switch, in the order of those."""
    latest: dict[str, str] = {}
    for switch in switches:
        latest.pop(switch[1:], None)
        latest[switch[1:]] = switch
    return tuple(latest.values())


def _choose_triple(name: str, preset: Preset, triple: str | None) -> str:
    """The preset's triple, in four parts: LLVM misreads one of three without a word."""
    if triple is None:
        return preset.triple
    is_linux = "linux" in preset.triple
    system = r"(-\w+)?-linux(-gnu|-musl)?" if is_linux else r"(-\w+){0,2}-(eabi|eabihf|elf|none)"
    rest = triple[len(triple.split("-")[0]) :]
    if _machine_of(triple) != _machine_of(preset.triple) or not re.fullmatch(system, rest):
        raise UsageError(f"triple {triple!r} does not fit target {name}, which is {preset.triple}")
    if triple.endswith("eabihf"):
        return preset.triple + "hf" * (preset.architecture is ARM)
    return preset.triple.replace("gnu", "musl") if triple.endswith("musl") else preset.triple


def _choose_float_abi(name: str, wanted: str | None, has_registers: bool) -> str:
    if wanted in ("hard", "softfp") and not has_registers:
        raise UsageError(f"target {name} has no FPU here, so its float ABI must be soft")
    return wanted or ("hard" if has_registers else "soft")


def _describe_linux(
    name: str, architecture: Architecture, triple: str, cpu: str, features: tuple[str, ...]
) -> Target:
    enabled = architecture.enabled(cpu, features)
    is_x86 = architecture is X86_64
    if (baseline := "sse2" if is_x86 else "neon") not in enabled:
        raise UsageError(f"every {architecture.name} CPU has {baseline}; it cannot be turned off")
    has_avx512 = {"avx512bw", "avx512dq", "avx512vl"} <= enabled
    if is_x86:
        has_vnni = ("avx512vnni" if has_avx512 else "avxvnni") in enabled
        dot_product = DotProduct.MIXED_QUADS_8 if has_vnni else DotProduct.PAIRS_16
    else:
        dot_product = DotProduct.QUADS_8 if "dotprod" in enabled else DotProduct.NONE
    l1_kib, l2_kib = CACHE_KIB.get(cpu, CACHE_KIB["generic"])
    return Target(
        name,
        architecture.name,
        triple,
        cpu,
        features,
        float_abi="hard",
        pointer_bits=64,
        is_microcontroller=False,
        integer_registers=15 if is_x86 else 29,
        vector_bytes=64 if has_avx512 else 32 if "avx2" in enabled else 16,
        vector_registers=16 if is_x86 and not has_avx512 else 32,
        dot_product=dot_product,
        has_fma="fma" in enabled or not is_x86,
        l1_cache_bytes=l1_kib * 1024,
        l2_cache_bytes=l2_kib * 1024,
    )


def _describe_arm(
    name: str, triple: str, cpu: str, features: tuple[str, ...], wanted_abi: str | None
) -> Target:
    built_in, enabled = ARM.enabled(cpu, ()), ARM.enabled(cpu, features)
    if extra := sorted(enabled - built_in - {"soft-float", "strict-align"}):
        raise UsageError(f"{cpu} does not have {', '.join(extra)}")
    if "thumb2" in built_in - enabled or "strict-align" in built_in - enabled:
        raise UsageError(f"thumb2 and strict-align cannot be turned off on {cpu}")
    has_registers = "fpregs" in enabled and "soft-float" not in enabled
    float_abi = _choose_float_abi(name, wanted_abi, has_registers)
    if float_abi == "soft" and "fpregs" in built_in:
        features = _merge([*features, "+soft-float", "-fpregs"])
        enabled = ARM.enabled(cpu, features)

    # GCC spells the parts that a chip may leave out as suffixes of the CPU's name.
    lacks = built_in - enabled
    suffixes = "+nodsp" if "dsp" in lacks and name in ("cortex-m33", "cortex-m55") else ""
    if float_abi != "soft":
        suffixes += "+nomve" if "mve" in lacks else "+nomve.fp" if "mve.fp" in lacks else ""
        suffixes += "+nofp" if "vfp2sp" in lacks else ""
        suffixes += "+nofp.dp" if "fp64" in lacks and cpu == "cortex-m7" else ""
    gcc_cpu = "cortex-m55" if cpu == "cortex-m85" else cpu  # which GCC knows only from 13 on
    cflags: tuple[str, ...] = (f"-mcpu={gcc_cpu}{suffixes}", "-mthumb", f"-mfloat-abi={float_abi}")
    if "strict-align" in enabled - built_in:
        cflags += ("-mno-unaligned-access",)

    dot_product = DotProduct.DUAL_16 if "dsp" in enabled else DotProduct.NONE
    return Target(
        name,
        ARM.name,
        triple.removesuffix("hf") + "hf" * (float_abi == "hard"),
        cpu,
        features,
        float_abi,
        pointer_bits=32,
        is_microcontroller=True,
        integer_registers=14 if "thumb2" in enabled else 8,
        vector_bytes=16 if "mve" in enabled else 0,
        vector_registers=8 if "mve" in enabled else 0,
        dot_product=DotProduct.ACROSS_8 if "mve" in enabled else dot_product,
        has_fpu="vfp2sp" in enabled,
        has_fma="vfp4d16sp" in enabled,
        has_unaligned_access="strict-align" not in enabled,
        is_thumb_1="thumb2" not in enabled,
        cflags=cflags,
    )


def _describe_riscv(
    name: str, triple: str, cpu: str, features: tuple[str, ...], wanted_abi: str | None
) -> Target:
    bits = 32 if triple.startswith("riscv32") else 64
    float_abi = _choose_float_abi(name, wanted_abi, "f" in RISCV.enabled(cpu, features))
    if float_abi == "soft" and "f" in RISCV.enabled(cpu, features):
        features = _merge([*features, "-f"])
    enabled = RISCV.enabled(cpu, features)
    # LLVM ends the process on a vector length without vectors, and adds no vectors for one.
    if "zvl128b" in enabled and "v" not in enabled:
        features = _merge([*features, "+zve32x"])
    if "zve32x" not in enabled and {"+v", "+zve32x", "+zvl128b"} & set(features):
        raise UsageError(f"use -v to turn off the vectors of {name}")
    widest_float = "d" if "d" in enabled else "f"
    abi = ("ilp32" if bits == 32 else "lp64") + (widest_float if float_abi == "hard" else "")
    # GCC has libraries only for these letters, and for an FPU only with the hard ABI.
    linkable = "mafdc" if float_abi == "hard" else "mac"
    letters = "".join(letter for letter in linkable if letter in enabled)
    cflags = (f"-march=rv{bits}i{letters}", f"-mabi={abi}")
    has_vectors = {"zve32x", "zvl128b"} <= enabled
    vector_bytes = 64 if "zvl512b" in enabled else 32 if "zvl256b" in enabled else 16
    return Target(
        name,
        RISCV.name,
        triple,
        cpu,
        features,
        float_abi,
        pointer_bits=bits,
        is_microcontroller=True,
        integer_registers=28,
        vector_bytes=vector_bytes if has_vectors else 0,
        vector_registers=32 if has_vectors else 0,
        has_fpu="f" in enabled,
        has_fma="f" in enabled,
        has_unaligned_access=False,
        llvm_abi=abi,
        code_model="small" if bits == 32 else "medium",
        cflags=cflags if bits == 32 else (*cflags, "-mcmodel=medany"),
    )
