"""What the release that defined format version 1 wrote, from the models in tests/released."""

import functools
import tarfile

from tests.support.tools import REPOSITORY

MODELS = REPOSITORY / "tests/released"


@functools.cache
def released_files(folder):
    """The files below `folder` in the archive, by their paths within it."""
    with tarfile.open(MODELS / "version1.tar.xz") as archive:
        return {
            member.name.removeprefix(f"{folder}/"): archive.extractfile(member).read()
            for member in archive
            if member.name.startswith(f"{folder}/")
        }
