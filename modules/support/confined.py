"""Changes to the whole process that last only as long as a call needs them."""

import functools
import os
import random
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager


def share_between_threads[**Arguments](
    change: Callable[Arguments, Iterator[None]],
) -> Callable[Arguments, AbstractContextManager[None]]:
    """Makes a context manager whose change is made by the first to enter, and undone by the last.

    If each thread saved and restored the state itself, one would restore another's change for good.
    """
    lock, undo, users = threading.Lock(), ExitStack(), 0

    @functools.wraps(change)
    def shared(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Iterator[None]:
        nonlocal users
        with lock:
            if not users:
                undo.enter_context(contextmanager(change)(*args, **kwargs))
            users += 1
        try:
            yield
        finally:
            with lock:
                users -= 1
                if not users:
                    undo.close()

    return contextmanager(shared)


@contextmanager
def allow_imports_from(folders: Iterable[str]) -> Iterator[None]:
    """Lets the user's own code be imported from these folders, and from the working one."""
    added = [*folders, os.getcwd()]
    sys.path += added
    try:
        yield
    finally:
        for folder in added:  # The last mention goes, since the program may have one of its own.
            del sys.path[len(sys.path) - 1 - sys.path[::-1].index(folder)]


_seeding = threading.Lock()


@contextmanager
def seed_generators(seed: int) -> Iterator[None]:
    """Seeds Python's and NumPy's global generators, for one thread at a time.

    Keras draws the seeds of a new layer from the first.
    """
    import numpy as np  # Importing `tabrail` loads this file, and must be quick.

    with _seeding:
        before = random.getstate(), np.random.get_state()
        random.seed(seed)
        np.random.seed(seed)
        try:
            yield
        finally:
            random.setstate(before[0])
            np.random.set_state(before[1])
