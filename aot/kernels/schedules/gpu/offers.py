"""Picks a dispatch's GPU schedule. They all need the same memory, so the fastest is taken."""

from __future__ import annotations

from collections.abc import Callable

from aot.dialects.stream import Schedule
from aot.kernels.schedules.gpu import ordered, tiled
from aot.kernels.schedules.plan import Job, Plan

PLANS: dict[str, Callable[[Job, Schedule], Plan]] = {
    tiled.KIND: tiled.TiledPlan,
    ordered.KIND: ordered.OrderedPlan,
}


def fastest(job: Job) -> Schedule:
    offers = [*tiled.offer(job), *ordered.offer(job)]
    return min(offers, key=lambda each: each.cycles)


def plainest(job: Job) -> Schedule:
    return next(iter([*tiled.offer(job, is_plain=True), *ordered.offer(job)]))


def runs_each_op(schedule: Schedule) -> bool:
    return schedule.kind == ordered.KIND or bool(schedule.parameters.get("is_plain"))
