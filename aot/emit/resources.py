"""Finds the templates and the C runtime, in an installed package or a checkout."""

from __future__ import annotations

import functools
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path

import jinja2

from aot.backends.c.functions import comment
from aot.emit import c_text


def _folder(name: str) -> Traversable:
    """A wheel has the folder inside the package; a checkout has it beside the package."""
    installed = resources.files("aot") / name
    return installed if installed.is_dir() else Path(__file__).parents[2] / name


def _read(folder: str, path: str) -> bytes:
    return functools.reduce(
        lambda at, part: at / part, path.split("/"), _folder(folder)
    ).read_bytes()


def runtime_file(path: str) -> bytes:
    return _read("runtime_c", path)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda path: _read("templates", path).decode()),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        optimized=False,  # folding constants takes longer than rendering once
    )
    environment.globals["call"] = c_text.call
    environment.filters.update(
        comment=comment,
        c_string=c_text.string,
        float32=c_text.float32,
        initializer=c_text.initializer,
    )
    return environment


@contextmanager
def preparing(templates: Iterable[str]) -> Iterator[None]:
    """Compiles templates in a thread, which gets its turn while the caller waits for LLVM."""
    environment = _environment()
    thread = threading.Thread(
        target=lambda: [environment.get_template(f"{each}.j2") for each in templates]
    )
    thread.start()
    try:
        yield
    finally:
        thread.join()


def render(template: str, /, **values: object) -> bytes:
    return _environment().get_template(f"{template}.j2").render(values).encode(errors="replace")
