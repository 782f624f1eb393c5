"""An inter-process lock that also works on file systems without `flock`."""

import errno
from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock, SoftFileLock

FLOCK_UNSUPPORTED_ERRNOS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)  # Lustre, NFS without lockd, and SMB.


def acquire_file_lock(path: Path, timeout_s: float = -1) -> AbstractContextManager:
    """Acquire the lock `path`, and return the context manager that releases it.

    Without `flock`, the lock is the existence of a file. A process on the same host reclaims it after a crash.

    Raises:
        TimeoutError: Another process still holds the lock after `timeout_s`, unless that is negative.
    """
    try:
        return FileLock(path, fallback_to_soft=False).acquire(timeout_s)
    except OSError as error:
        if error.errno not in FLOCK_UNSUPPORTED_ERRNOS:
            raise
    return SoftFileLock(path.with_name(f"{path.name}.soft")).acquire(timeout_s)
