"""The compile options that look inside a program: traces, breaks, statistics and builtins."""

from __future__ import annotations

import argparse
import sys
from typing import Any

from aot.cli.streams import write_text
from aot.emit.report import render_report
from aot.errors import UsageError
from aot.options import DEBUG_OPTIONS
from aot.stream.statistics import FORMATS, Statistics, format_statistics

_FORMAT = "--iree-scheduling-dump-statistics-format"
_FILE = "--iree-scheduling-dump-statistics-file"

# The flags behind the keywords that are spelled another way on the command line.
DEBUG_FLAGS = {
    **{keyword: flag for keyword, (flag, _) in DEBUG_OPTIONS.items()},
    "on_statistics": f"{_FORMAT} or --report",
}


def add_debug_options(parser: argparse.ArgumentParser, whole_pipeline: bool) -> None:
    add = parser.add_argument_group("tracing, instruments, statistics and builtins").add_argument

    def option(keyword: str, help_: str, **how: Any) -> None:
        add(DEBUG_FLAGS[keyword], dest=keyword, help=help_, **how)

    switch: dict[str, Any] = {"action": "store_const", "const": True}
    option(
        "trace",
        "trace a .tflite's or .onnx's tensors by name or regex",
        action="append",
        metavar="PATTERN",
    )
    option("trace_dispatch", "trace @function:N, or those that a regex finds", metavar="DISPATCH")
    option("break_dispatch", "return this dispatch's results instead", metavar="DISPATCH")
    option("emulate_memset", "make every fill a builtin dispatch", **switch)
    add(
        "--instrument",
        "--iree-hal-instrument-dispatches",
        metavar="SIZE",
        help="record each workgroup in a ring of this size, such as 4kib or 16mib",
    )
    option("instrument_memory_accesses", "record each load and store too", **switch)
    option("probe", "record each element that a node gives", action="append", metavar="NODE")
    option("probe_print", "the same, as printf's text", action="append", metavar="NODE=FORMAT")
    option("profile", "record when each dispatch starts and ends", **switch)
    if whole_pipeline:
        option("trace_dispatch_tensors", "trace every dispatch", **switch)
        add(_FORMAT, dest="statistics_format", choices=FORMATS, help="print scheduling statistics")
        add(_FILE, dest="statistics_file", metavar="FILE", help="stderr by default; - is stdout")
        add("--report", metavar="FILE.html", help="draw the arena and list the dispatches")


def debug_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    given = vars(arguments)
    keywords = {name: given[name] for name in DEBUG_OPTIONS if given.get(name) is not None}
    format_, file, report = map(given.get, ("statistics_format", "statistics_file", "report"))
    if file and format_ is None:
        raise UsageError(f"{_FILE} needs a format; add {_FORMAT}={'|'.join(FORMATS)}")

    def write(statistics: Statistics) -> None:
        if format_ is not None:
            write_statistics(statistics, format_, file)
        if report is not None:
            write_text(render_report(statistics), report)

    if format_ is not None or report is not None:
        keywords["on_statistics"] = write
    return keywords


def write_statistics(statistics: Statistics, format_: str, file: str | None) -> None:
    text = format_statistics(statistics, format_)
    if file:
        write_text(text, file)
    else:
        sys.stderr.write(text)
