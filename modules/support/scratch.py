"""Temporary folders for users' rows and models, which do not outlast their process for long.

A process holds a lock on each of its folders. One that is not locked was left by a killed process.
"""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PREFIX = "tabrail-scratch-"

_descriptors: dict[str, int] = {}  # Of this process's folders.


def create_folder() -> str:
    """Sweeps away the folders of dead processes, and returns a new one."""
    _sweep_folders()
    draft = Path(tempfile.mkdtemp(prefix=f".{PREFIX}"))  # No sweep sees it before it is locked.
    descriptor = os.open(draft, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    folder = str(draft.rename(draft.with_name(draft.name[1:])))
    _descriptors[folder] = descriptor
    return folder


def remove_folder(folder: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if (descriptor := _descriptors.pop(folder, None)) is not None:
        os.close(descriptor)


def remove_own_folders() -> None:
    """Removes this process's folders, before it ends without unwinding its stack."""
    for folder in list(_descriptors):
        remove_folder(folder)


@contextmanager
def scratch_folder() -> Iterator[str]:
    folder = create_folder()
    try:
        yield folder
    finally:
        remove_folder(folder)


def _sweep_folders() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
        with suppress(OSError):  # It is in use, or another user's.
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.fstat(descriptor).st_uid == os.getuid():
                    shutil.rmtree(folder)
            finally:
                os.close(descriptor)
