"""The records in a ring, decoded a batch at a time. Each takes one or more 16-byte slots."""

from __future__ import annotations

import numpy as np

from aot.dialects.instrument import KEY_SHIFT, PRINT_HEADER_BYTES, SLOT_BYTES, Tag
from aot.ir.attributes import Array

# A field that a record's tag does not use is zero.
RECORD = np.dtype(
    [
        ("offset", "<u8"),  # in the ring
        ("tag", "u1"),
        ("key", "<u8"),  # the offset of the WORKGROUP record that this one belongs to
        ("site", "<u4"),
        ("id", "<u4", 3),
        ("count", "<u4", 3),
        ("processor", "<u4"),
        ("address", "<u8"),
        ("length", "<u2"),  # of an access or a text, in bytes
        ("type", "u1"),
        ("ordinal", "u1"),
        ("bits", "<u8"),
    ]
)


def find_records(window: bytes, slot_count: int) -> tuple[Array, int]:
    """The slots below `slot_count` at which records start, and the slot after the last record.

    Only the record before it tells whether a slot starts one. Jumps of 1, 2, 4... records, taken
    from every slot at once, follow that chain without a Python loop over the records.
    """
    heads = np.frombuffer(window, "<u4")[: 4 * slot_count : 4].astype(np.intp)
    tags = heads & 0xFF
    print_slots = (PRINT_HEADER_BYTES + (heads >> 8 & 0xFFFF) + SLOT_BYTES - 1) // SLOT_BYTES
    sizes = np.where(tags == Tag.PRINT, print_slots, np.where(tags == Tag.WORKGROUP, 2, 1))
    ends = np.arange(slot_count) + sizes
    jumps = np.append(np.minimum(ends, slot_count), slot_count)
    starts = np.zeros(1, np.intp)
    while starts[-1] < slot_count:
        starts = np.concatenate([starts, jumps[starts]])
        jumps = jumps[jumps]
    starts = starts[starts < slot_count]
    return starts, int(ends[starts[-1]])


def decode(window: bytes, starts: Array, offset: int) -> Array:
    """The records at the slots `starts` of `window`, which begins at `offset` in the ring."""
    slots = np.frombuffer(window, "<u8").reshape(-1, 2)
    head, second = slots[starts, 0], slots[starts, 1]
    records = np.zeros(len(starts), RECORD)
    records["offset"] = offset + SLOT_BYTES * starts
    records["tag"] = tags = head & 0xFF
    records["key"] = head >> KEY_SHIFT
    is_access, is_value = (tags == Tag.LOAD) | (tags == Tag.STORE), tags == Tag.VALUE
    records["length"] = (head >> 8 & 0xFFFF) * (is_access | (tags == Tag.PRINT))
    records["address"] = second * is_access
    records["type"] = (head >> 8 & 0xFF) * is_value
    records["ordinal"] = (head >> 16 & 0xFF) * is_value
    records["bits"] = second * is_value

    (workgroups,) = np.nonzero(tags == Tag.WORKGROUP)
    first, last = (slots.view("<u4")[starts[workgroups] + half] for half in (0, 1))
    records["key"][workgroups] = records["offset"][workgroups]
    records["site"][workgroups] = first[:, 0] >> 8
    records["id"][workgroups] = first[:, 1:]
    records["count"][workgroups] = last[:, :3]
    records["processor"][workgroups] = last[:, 3]
    return records


def first_invalid(records: Array, site_count: int, ring_bytes: int) -> tuple[int, str] | None:
    """The position of the first record that no writer could have made, and what is wrong."""
    tags, keys = records["tag"], records["key"]
    is_workgroup = tags == Tag.WORKGROUP
    is_access = (tags == Tag.LOAD) | (tags == Tag.STORE)
    faults = {
        "has an unknown tag": ~np.isin(tags, list(Tag)),
        f"names a dispatch site beyond the {site_count} there are": is_workgroup
        & (records["site"] >= site_count),
        "has a workgroup id outside its grid": is_workgroup
        & (records["id"] >= records["count"]).any(axis=1),
        "has a key that is no offset in the ring": (keys >= ring_bytes) | (keys % SLOT_BYTES != 0),
        "is an access of no bytes": is_access & (records["length"] == 0),
    }
    found = [(int(each.argmax()), cause) for cause, each in faults.items() if each.any()]
    return min(found, key=lambda fault: fault[0], default=None)
