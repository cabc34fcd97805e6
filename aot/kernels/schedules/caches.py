"""What it costs a host to bring data to the core. The rates are typical ones, in bytes a cycle."""

from __future__ import annotations

from aot.targets.description import Target

CACHE_LINE_BYTES = 64
_FROM_L2 = 28
_FROM_L3 = 12
_FROM_MEMORY = 6
# The last cache is shared with other layers and other cores, so only so many L2s of it count.
_L3_SHARE = 8


def fetch_cycles(target: Target, size: float, reuse_bytes: float) -> float:
    """For `size` bytes, when `reuse_bytes` have passed through the caches since their last use."""
    if reuse_bytes <= 0.75 * target.l1_cache_bytes:
        return 0
    if reuse_bytes <= 0.6 * target.l2_cache_bytes:
        return size / _FROM_L2
    return size / (_FROM_L3 if reuse_bytes <= _L3_SHARE * target.l2_cache_bytes else _FROM_MEMORY)


def overlapped(computing: float, fetching: float) -> float:
    """Fetches hide behind arithmetic, but never wholly."""
    return max(computing, fetching) + 0.15 * min(computing, fetching)
