"""Writes and reads an output folder without harming what else is in it.

The manifest's `files` key gives the SHA-256 of every other file that the compiler wrote. A later
save replaces only files listed there, and removes a listed file only while it is unedited.
"""

from __future__ import annotations

import hashlib
import json
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from aot.emit.manifest import FORMAT_VERSION
from aot.errors import Error, Location, ModelError, UsageError
from aot.files import read_file

MANIFEST = "manifest.json"


def with_inventory(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """The same files, with the list of them added to the manifest."""
    manifest = json.loads(files[MANIFEST])
    manifest["files"] = {name: _digest(files[name]) for name in sorted(files) if name != MANIFEST}
    return {**files, MANIFEST: (json.dumps(manifest, indent=2) + "\n").encode()}


def read_folder(folder: Path) -> dict[str, bytes]:
    try:
        return {name: read_file(folder / name) for name in (MANIFEST, *_inventory(folder))}
    except OSError as error:
        message = f"cannot read {error.filename}: {error.strerror}; compile the model again"
        raise ModelError(message, Location(str(folder))) from None


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Writes every file, or leaves the folder as it was. Unchanged files keep their times."""
    try:
        _write_folder(folder, files)
    except FileExistsError as error:
        raise Error(f"cannot write to {folder}: {error.filename} is a file, not a folder") from None
    except OSError as error:
        raise Error(f"cannot write to {folder}: {error.strerror}") from None


def _write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    try:
        earlier = {**_inventory(folder), MANIFEST: ""}
    except ModelError:
        earlier = {}
    changed = [name for name in files if _digest_of(folder / name) != _digest(files[name])]
    foreign = [
        name
        for name in changed
        if (folder / name).is_dir() or (name not in earlier and _exists(folder / name))
    ]
    if foreign:
        raise UsageError(
            f"{folder} holds {', '.join(sorted(foreign))}, which aot did not write and will not"
            " replace; choose another folder"
        )
    stale = [
        name
        for name, digest in earlier.items()
        if name not in files and _is_inside(folder, name) and _digest_of(folder / name) == digest
    ]
    with ExitStack() as created:
        _make_folders(folder, created)
        with tempfile.TemporaryDirectory(prefix=".aot-", dir=folder) as staging:
            _swap_in({name: files[name] for name in changed}, stale, folder, Path(staging))
        created.pop_all()


def _swap_in(files: Mapping[str, bytes], stale: list[str], folder: Path, staging: Path) -> None:
    for number, content in enumerate(files.values()):
        (staging / f"new{number}").write_bytes(content)
    with ExitStack() as undo:
        for number, name in enumerate([*files, *stale]):
            path = folder / name
            if _exists(path):
                _move(path, staging / f"old{number}", undo)
            if name in files:
                _make_folders(path.parent, undo)
                _move(staging / f"new{number}", path, undo)
        undo.pop_all()


def _move(source: Path, target: Path, undo: ExitStack) -> None:
    """The way back is noted first, since Ctrl-C can come between any two steps."""
    undo.callback(lambda: _exists(source) or target.rename(source))
    source.rename(target)


def _make_folders(folder: Path, undo: ExitStack) -> None:
    for each in (*reversed(folder.parents), folder):
        if not each.is_dir():
            each.mkdir()
            undo.callback(each.rmdir)


def _inventory(folder: Path) -> dict[str, str]:
    def refuse(cause: str) -> ModelError:
        return ModelError(f"{cause}; give a folder that `aot compile` wrote", Location(str(folder)))

    try:
        manifest: Any = json.loads((folder / MANIFEST).read_bytes())
    except OSError as error:
        raise refuse(f"cannot read {MANIFEST}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise refuse(f"{MANIFEST} is not JSON: {error}") from None
    if not isinstance(manifest, dict) or not isinstance(manifest.get("files"), dict):
        raise refuse(f"{MANIFEST} is not one of aot's")
    if (version := manifest.get("format_version")) != FORMAT_VERSION:
        raise refuse(f"{MANIFEST} has format_version {version}, not {FORMAT_VERSION}")
    for name in manifest["files"]:
        if Path(name).is_absolute() or ".." in Path(name).parts or not name.isprintable():
            raise refuse(f"{MANIFEST} lists {name!r}, which is outside the folder")
    return dict(manifest["files"])


def _is_inside(folder: Path, name: str) -> bool:
    """False for a path that leaves the folder through a symbolic link."""
    return (folder / name).resolve().is_relative_to(folder.resolve())


def _exists(path: Path) -> bool:
    return path.is_symlink() or path.exists()


def _digest_of(path: Path) -> str | None:
    return _digest(path.read_bytes()) if path.is_file() else None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
