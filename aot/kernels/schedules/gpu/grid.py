"""How much of a GPU a dispatch can use, and how its invocations find their places in the loops."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext

from aot.dialects.scalar_kinds import Kind
from aot.ir.affine import Affine
from aot.kernels import gpu_ir as gpu
from aot.kernels import loop_ir as ir
from aot.kernels.evaluator import Evaluator, Point
from aot.kernels.schedules.plan import Job
from aot.targets.gpu import Gpu

INVOCATION = gpu.position(gpu.Id.INVOCATION)
_FEWEST_PROCESSORS = 2  # for a description that does not say
_USUAL_INVOCATIONS = 64


def gpu_of(job: Job) -> Gpu:
    assert job.target.gpu is not None
    return job.target.gpu


def most_invocations(device: Gpu) -> int:
    """In one workgroup: a power of two."""
    most = min(device.max_thread_count_per_workgroup, device.max_workgroup_sizes[0])
    return 1 << (most.bit_length() - 1)


def concurrent_invocations(device: Gpu) -> int:
    """A dispatch with fewer leaves some of the device idle."""
    return max(device.subgroup_size_choices) * (device.wgp_count or _FEWEST_PROCESSORS)


def workgroup_size(device: Gpu, tasks: int) -> int:
    """Whole subgroups, and few enough that every processor gets a workgroup."""
    subgroup = max(device.subgroup_size_choices)
    share = tasks * subgroup // concurrent_invocations(device)
    size = max(subgroup, min(_USUAL_INVOCATIONS, 1 << max(0, share.bit_length() - 1)))
    return min(size, most_invocations(device), 1 << max(0, tasks - 1).bit_length())


def product(counts: Mapping[int, Affine]) -> Affine:
    return math.prod(counts.values(), start=Affine.of(1))


def unravel(
    kernel: Evaluator, number: ir.Index, counts: Mapping[int, Affine], point: Point
) -> Point:
    """`point` moved to place `number` of the loops in `counts`, of which the last is fastest."""
    builder, rest = kernel.builder, kernel.builder.let(number)
    for position, (loop, count) in reversed(list(enumerate(counts.items()))):
        if position == 0:
            return point.moved(loop, rest)
        extent = builder.let(kernel.affine(count))
        point, rest = point.moved(loop, builder.let(rest % extent)), builder.let(rest // extent)
    return point


@contextmanager
def own_task(kernel: Evaluator, counts: Mapping[int, Affine], invocations: int) -> Iterator[Point]:
    """Gives each invocation of the dispatch one place in the loops. Any others do nothing."""
    builder, total = kernel.builder, product(counts)
    number = builder.let(INVOCATION + kernel.first * invocations)
    is_exact = is_multiple(total, invocations)
    inside = ir.apply(Kind.CMPI_ULT, number, kernel.affine(total))
    with nullcontext() if is_exact else builder.when(inside):
        yield unravel(kernel, number, counts, Point())


def is_multiple(extent: Affine, size: int) -> bool:
    return extent.offset % size == 0 and all(factor % size == 0 for _, factor in extent.terms)
