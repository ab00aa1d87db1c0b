"""One run at a time in a folder. The system drops the lock when its process ends, however that comes."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flows.errors import InputError
from flows.output import layout

# Some cluster file systems have no locks. There, the name of the case in each checkpoint keeps two runs' rows apart.
NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The lock is on a file, since over NFS a lock on the folder itself would not reach other machines."""
    path = folder / layout.LOCK
    while True:
        with path.open("ab") as stream:
            try:
                fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(
                    f"{folder}: another run is writing to this folder. Wait for it, stop it, or use another folder."
                ) from None
            except OSError as error:
                if error.errno not in NO_LOCKS:
                    raise
            if not _is_at(path, stream.fileno()):  # the run before has just ended, and removed its file
                continue
            try:
                yield
            finally:
                if _is_at(path, stream.fileno()):
                    path.unlink()
            return


def _is_at(path: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    except FileNotFoundError:
        return False
