"""Replace a file atomically, so that a reader sees the old content or the new."""

import hashlib
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = ".bayeslin-saving-"
_ABANDONED_AFTER_SECONDS = 24 * 3600


def _get_version(path: Path) -> tuple[int, int] | None:
    """Return what changes when the file is replaced. An inode number alone can be reused."""
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None


@contextmanager
def replace_atomically(target: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, and then rename it to ``target``.

    The temporary file is an ordinary file beside ``target``, so it gets the umask, or on Windows
    the directory's access list. `tempfile` would give owner-only access.

    A killed process cannot delete its temporary file, so each success deletes the earlier ones of
    the same ``target``, and any in the directory that are a day old. If that hits a concurrent
    write to ``target``, that write has been overwritten, and it ends without an error.
    """
    prefix = f"{_PREFIX}{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:8]}-"
    temporary, version = target.with_name(prefix + secrets.token_hex(6)), _get_version(target)
    earlier_files = list(target.parent.glob(f"{_PREFIX}*"))
    # While it is written, it is no more readable to others than the file that it replaces.
    temporary.touch(0o666 if version is None else target.stat().st_mode | 0o600, exist_ok=False)
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    except FileNotFoundError:
        if _get_version(target) in (None, version):
            raise
        return
    finally:
        temporary.unlink(missing_ok=True)
    cutoff = time.time() - _ABANDONED_AFTER_SECONDS
    for path in earlier_files:
        with suppress(OSError):  # it is gone, in use, or another user's
            if path.name.startswith(prefix) or path.stat().st_mtime < cutoff:
                path.unlink()
