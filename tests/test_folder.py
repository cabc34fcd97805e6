import hashlib
import json
from pathlib import Path

import pytest

import aot
from aot.folder import read_folder, with_inventory, write_folder
from tests.support.c_programs import write_files
from tests.support.released import released_files


def program(**contents):
    files = {name.replace("__", "/"): text.encode() for name, text in contents.items()}
    return with_inventory({**files, "manifest.json": b'{"format_version": 1}'})


def snapshot(folder):
    return {
        str(path.relative_to(folder)): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


def test_what_is_written_reads_back(tmp_path):
    files = program(a="1", runtime__b="2")
    write_folder(tmp_path / "new" / "out", files)
    assert read_folder(tmp_path / "new" / "out") == files
    assert set(snapshot(tmp_path / "new" / "out")) == {*files, "runtime"}


def test_only_unedited_stale_files_go(tmp_path):
    write_folder(tmp_path, program(kept="1", stale="2", edited="3"))
    (tmp_path / "edited").write_text("mine")
    (tmp_path / "notes").write_text("mine")
    write_folder(tmp_path, program(kept="4"))
    left = snapshot(tmp_path)
    del left["manifest.json"]
    assert left == {"kept": b"4", "edited": b"mine", "notes": b"mine"}


def test_unchanged_files_are_not_rewritten(tmp_path):
    write_folder(tmp_path, program(same="1", other="2"))
    before = (tmp_path / "same").stat()
    write_folder(tmp_path, program(same="1", other="3"))
    after = (tmp_path / "same").stat()
    assert (before.st_ino, before.st_mtime_ns) == (after.st_ino, after.st_mtime_ns)


@pytest.mark.parametrize("name", ["build", "manifest.json"])
def test_a_users_file_is_not_replaced(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(aot.UsageError, match=f"holds {name}, which aot did not write"):
        write_folder(tmp_path, program(build="theirs", other="1"))
    assert snapshot(tmp_path) == {name: b"{}"}


@pytest.mark.parametrize("earlier", [False, True])
def test_a_failure_at_any_step_leaves_the_folder_as_it_was(tmp_path, monkeypatch, earlier):
    folder = tmp_path / "out"
    if earlier:
        write_folder(folder, program(a="1", stale="2"))
    before, rename, failures = snapshot(tmp_path), Path.rename, 0

    def rename_or_fail(path, target):
        if next(steps) == failures:
            raise OSError(28, "No space left on device")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", rename_or_fail)
    for failures in range(6 if earlier else 3):  # noqa: B007
        steps = iter(range(100))
        with pytest.raises(aot.Error, match="No space left"):
            write_folder(folder, program(a="3", deep__b="4"))
        assert snapshot(tmp_path) == before


@pytest.mark.parametrize("listed", ["../outside", "{outside}", "link/outside"])
def test_a_manifest_cannot_remove_files_outside_its_folder(tmp_path, listed):
    outside, folder = tmp_path / "outside", tmp_path / "out"
    outside.write_text("precious")
    folder.mkdir()
    (folder / "link").symlink_to(tmp_path)
    inventory = {listed.format(outside=outside): hashlib.sha256(b"precious").hexdigest()}
    (folder / "manifest.json").write_text(json.dumps({"format_version": 1, "files": inventory}))
    if listed.startswith("link"):
        write_folder(folder, program(a="1"))
    else:
        with pytest.raises(aot.ModelError, match="outside the folder"):
            read_folder(folder)
        with pytest.raises(aot.UsageError, match="did not write"):
            write_folder(folder, program(a="1"))
    assert outside.read_text() == "precious"


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (None, "cannot read manifest.json"),
        ("{", "is not JSON"),
        ("[]", "not one of aot's"),
        ('{"format_version": 2, "files": {}}', "format_version 2"),
        ('{"format_version": 1, "files": {"gone.c": ""}}', r"cannot read .*gone\.c"),
    ],
)
def test_reading_a_damaged_folder(tmp_path, manifest, cause):
    if manifest is not None:
        (tmp_path / "manifest.json").write_text(manifest)
    with pytest.raises(aot.ModelError, match=cause):
        read_folder(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'"is_bounded"', b'"other"', "is_bounded is missing"),
        (
            b'"dtype": "i8"',
            b'"dtype": "i99"',
            r"functions\[0\].inputs\[0\].dtype is not an element",
        ),
        (b'"name": "net"', b'"name": "n; et"', "name is not a C identifier"),
    ],
)
def test_an_edited_manifest_is_checked(tmp_path, old, new, cause):
    files = released_files("folders/net.host")
    write_files(tmp_path, files | {"manifest.json": files["manifest.json"].replace(old, new)})
    with pytest.raises(aot.ModelError, match=cause):
        aot.load(tmp_path)
