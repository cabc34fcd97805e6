"""What earlier releases wrote, from the models in tests/released."""

import functools
import tarfile

from tests.support.tools import REPOSITORY

MODELS = REPOSITORY / "tests/released"


@functools.cache
def released_files(folder):
    """The files below `folder` in the archives, by their paths within it."""
    files = {}
    for path in sorted(MODELS.glob("*.tar.xz")):
        with tarfile.open(path) as archive:
            files |= {
                member.name.removeprefix(f"{folder}/"): archive.extractfile(member).read()
                for member in archive
                if member.name.startswith(f"{folder}/")
            }
    return files
