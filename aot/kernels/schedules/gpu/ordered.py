"""Ops whose iterations depend on each other, run in order by one invocation."""

from __future__ import annotations

from collections.abc import Iterator

from aot.dialects.stream import Schedule
from aot.kernels.schedules.plan import Job
from aot.kernels.schedules.sequential import SequentialPlan

KIND = "gpu-ordered"


def offer(job: Job) -> Iterator[Schedule]:
    if job.nest is None:
        yield Schedule(KIND, {"invocations": 1})


OrderedPlan = SequentialPlan
