"""Where compiled kernels are kept: a folder for each release and installation, of which only the last few stay."""

import shutil
import sys
import zlib
from contextlib import suppress
from pathlib import Path

import platformdirs

KEPT = 8


def cache_folder(digest: str) -> Path:
    """It does not exist if it cannot be made."""
    # Numba keeps the kernels of each installation apart, so in a shared folder they would pile up.
    installation = zlib.crc32(ascii((__file__, sys.version)).encode())
    folder = platformdirs.user_cache_path("zabkit") / f"kernel-{digest}-{installation:08x}"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        folder.touch()
        others = [other for other in folder.parent.glob("kernel-*") if other != folder]
        for stale in sorted(others, key=lambda other: other.stat().st_mtime, reverse=True)[KEPT - 1 :]:
            shutil.rmtree(stale, ignore_errors=True)
    return folder
