"""MLIR's pass pipeline syntax, such as `builtin.module(a,util.func(b))`.

Every pass here runs on the whole module, so the ops that wrap passes are optional.
"""

from __future__ import annotations

import re
from collections.abc import Collection

from aot.cli.stream_passes import STREAM_PASSES
from aot.errors import UsageError, did_you_mean

_WRAPPERS = (
    "builtin.module",
    "func.func",
    "util.func",
    "util.initializer",
    "any",
    "hal.executable",
    "hal.executable.variant",
)
_ITEM = re.compile(r"\s*(?:([\w.-]+)\s*(\(|\{[^}]*\})?|([,)]))\s*")


def parse_pass_pipeline(text: str, passes: Collection[str]) -> list[str]:
    names: list[str] = []
    position = depth = 0
    while position < len(text.rstrip()):
        item = _ITEM.match(text, position)
        if item is None or (item[3] == ")" and depth == 0):
            raise UsageError(f"cannot read the pass pipeline from {text[position:]!r} on")
        name, suffix, punctuation = item.groups(default="")
        position = item.end()
        depth += (suffix == "(") - (punctuation == ")")
        if suffix == "(":
            if name not in _WRAPPERS:
                raise UsageError(f"passes cannot be nested in {name}; use {', '.join(_WRAPPERS)}")
        elif name in STREAM_PASSES:
            names.append(name + suffix)
        elif name:
            if name not in passes:
                hint = did_you_mean(name, passes) or "; `aot opt --list-passes` lists them"
                raise UsageError(f"there is no pass {name!r}{hint}")
            if suffix.strip("{ }"):
                raise UsageError(f"{name} has no options of its own; passes read compile options")
            names.append(name)
    if depth:
        raise UsageError("the pass pipeline lacks a closing parenthesis")
    return names
