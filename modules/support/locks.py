"""A lock on a path. It is released when its holder dies."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import filelock

from . import files

LEASE_SECONDS = 30.0
MOST_FAILURES = 5
RELEASED = b"released"


@contextmanager
def hold_lock(path: files.Path, on_wait: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """Waits for the lock. Gives a function that raises an error if it has been lost since."""
    if is_locked(path):
        on_wait()
    if files.is_remote(path):
        with _hold_lease(path) as confirm:
            yield confirm
    else:
        with filelock.FileLock(path):
            yield lambda: None


def is_locked(path: files.Path) -> bool:
    if files.is_remote(path):
        return _read_latest(path)[1] != RELEASED
    if not path.exists():
        return False
    with suppress(filelock.Timeout), filelock.FileLock(path, timeout=0):
        return False
    return True


@contextmanager
def _hold_lease(folder: files.Path) -> Iterator[Callable[[], None]]:
    """Holds a lock on an object store, where it is the highest of some numbered objects.

    Its holder keeps rewriting it. Once it says `RELEASED`, or has stood unchanged for a lease,
    whoever is first to create the next number holds the lock. No two clocks need to agree.
    """
    number, done = _acquire(folder), threading.Event()

    def renew() -> None:
        while not done.wait(LEASE_SECONDS / 6):
            with suppress(Exception):  # A store's client has errors that are no OSError.
                files.write(folder / str(number), str(time.time_ns()))

    def confirm() -> None:
        if _read_latest(folder)[0] != number:
            raise RuntimeError(f"The lock {folder} expired, and another process has taken it.")

    (renewer := threading.Thread(target=renew, daemon=True)).start()
    try:
        yield confirm
    finally:
        done.set()
        renewer.join()
        files.write(folder / str(number), RELEASED)


def _acquire(folder: files.Path) -> int:
    seen, since, failures = None, 0.0, 0
    while True:
        if (state := _read_latest(folder)) != seen:
            seen, since = state, time.monotonic()
        if state[1] != RELEASED and time.monotonic() - since < LEASE_SECONDS:
            time.sleep(0.25)
            continue
        own: Any = folder / str(state[0] + 1)
        try:
            own.fs.pipe_file(own.path, b"taken", mode="create")
        except OSError:
            # S3 answers 409 to writes that overlap, even if neither has won.
            failures += _read_latest(folder)[0] == state[0]
            if failures > MOST_FAILURES:
                raise
            time.sleep(0.1 * failures)
            continue
        if _read_latest(folder)[0] == state[0] + 1:  # Else the number was used and cleared away.
            for old in (path for path in folder.iterdir() if int(path.name) <= state[0]):
                with suppress(PermissionError):  # The lock works without this tidying.
                    old.unlink(missing_ok=True)
            return state[0] + 1


def _read_latest(folder: files.Path) -> tuple[int, bytes]:
    while number := max((int(path.name) for path in files.list_children(folder)), default=0):
        with suppress(FileNotFoundError):  # A new holder has just cleared it away.
            latest: Any = folder / str(number)
            return number, latest.fs.cat_file(latest.path)
    return 0, RELEASED
