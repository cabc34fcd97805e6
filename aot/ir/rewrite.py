"""Rewriting: patterns applied until none fires, dead code removal and common subexpressions."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from aot.ir.core import Block, Op, Value

# A pattern gets an op of its class. It returns None to decline, or the values that replace the
# op's results after inserting new ops before it. The op's own results mean "changed in place".
_Rewrite = Callable[[Any], Sequence[Value] | None]
Pattern = tuple[type[Op], _Rewrite]


def is_removable(op: Op) -> bool:
    """Whether running `op` has no effect other than its results."""
    if not op.is_pure or not op.region_fields:
        return op.is_pure
    return all(inner.is_pure or inner.is_terminator for inner in op.walk())


def _is_dead(op: Op) -> bool:
    return op.is_pure and not any(result.users for result in op.results) and is_removable(op)


def _producers(op: Op) -> list[Op]:
    used = (value for inner in op.walk() for value in inner.operands)
    return [value.owner for value in used if isinstance(value.owner, Op)]


def apply_patterns(root: Op, patterns: Sequence[Pattern]) -> bool:
    """Rewrite the ops inside `root`, first to last, until nothing changes. Dead ops go too.

    Returns whether any pattern fired.
    """
    by_class: dict[type[Op], list[_Rewrite]] = {}
    has_fired = False
    pending = dict.fromkeys(reversed(list(root.walk())[1:]))
    while pending:
        op, _ = pending.popitem()
        outer = op.parent_op
        if outer is None or op is root:
            continue
        if _is_dead(op):
            pending.update(dict.fromkeys([outer, *_producers(op)]))
            op.erase()
            continue
        if (rewrites := by_class.get(type(op))) is None:
            rewrites = by_class[type(op)] = [
                each for kind, each in patterns if isinstance(op, kind)
            ]
        if rewrites and (touched := _try_patterns(op, rewrites)) is not None:
            pending.update(dict.fromkeys([outer, *reversed(touched)]))
            has_fired = True
    return has_fired


def _try_patterns(op: Op, rewrites: Sequence[_Rewrite]) -> list[Op] | None:
    """Apply the first that fires; the ops worth another look if one did."""
    before, operands = op.previous, op.operands
    for rewrite in rewrites:
        if (replacements := rewrite(op)) is not None:
            break
    else:
        return None
    touched = [value.owner for value in operands if isinstance(value.owner, Op)]
    created = []
    current = op.previous
    while current is not None and current is not before:
        created.append(current)
        current = current.previous
    touched += [inner for new in reversed(created) for inner in new.walk()]
    users = [user for result in op.results for user in result.users]
    if op.results and tuple(replacements) == op.results:
        return [*touched, *op.walk(), *users]
    touched += _producers(op)
    op.replace_with(replacements)
    return touched + users


def remove_dead_code(root: Op) -> None:
    for op in reversed(list(root.walk())[1:]):
        if op.parent is not None and _is_dead(op):
            op.erase()


def structure(op: Op, ignoring: Sequence[str] = ()) -> Hashable:
    """A key that is equal for ops that compute the same from the same outside values."""
    numbers: dict[object, int] = {}

    def key(held: object) -> Hashable:
        if isinstance(held, Value | Block):
            return ("local", numbers[held]) if held in numbers else held
        if isinstance(held, dict):
            return tuple((name, key(item)) for name, item in held.items())
        return tuple(map(key, held)) if isinstance(held, tuple) else held

    parts: list[object] = []
    for inner in op.walk():
        blocks = [block for region in inner.regions for block in region.blocks]
        defined = [*inner.results, *(value for block in blocks for value in block.arguments)]
        for local in (*blocks, *defined):
            numbers[local] = len(numbers)
        names = inner.operand_fields + inner.successor_fields + inner.attribute_fields
        skipped = ignoring if inner is op else ()
        fields = tuple(key(getattr(inner, name)) for name in names if name not in skipped)
        types = tuple(value.type for value in defined)
        parts.append((type(inner), fields, types, key(inner.attributes)))
    return tuple(parts)


def merge_common_subexpressions(root: Op) -> bool:
    """Replace each removable op by an equal one that is sure to have run before it.

    Returns whether any was replaced.
    """

    def visit(outer: Op, known: dict[Hashable, Op]) -> bool:
        has_merged = False
        for block in (block for region in outer.regions for block in region.blocks):
            seen = {} if outer.is_isolated else known
            count = len(seen)
            for op in block:
                if op.region_fields:
                    has_merged |= visit(op, seen)
                if op.results and is_removable(op):
                    first = seen.setdefault(structure(op), op)
                    if first is not op:
                        op.replace_with(first.results)
                        has_merged = True
            while len(seen) > count:  # What the block defined is not visible after it.
                seen.popitem()
        return has_merged

    return visit(root, {})
