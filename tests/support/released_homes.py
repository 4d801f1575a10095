"""The homes that releases made, which are kept in tests/release."""

import io
import json
import lzma
import tarfile
from functools import cache
from pathlib import Path


@cache
def _uncompressed(release):
    return lzma.decompress((Path(__file__).parents[1] / "release" / f"home-{release}.tar.xz").read_bytes())


def unpack_home(release, folder):
    """Returns what that release answered there."""
    with tarfile.open(fileobj=io.BytesIO(_uncompressed(release))) as archive:
        archive.extractall(folder, filter="data")
    return json.loads((folder / "answers.json").read_text())
