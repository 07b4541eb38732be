"""Sends the libraries' chatter, C++ included, to a log file."""

import importlib.util
import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from types import ModuleType
from typing import TextIO

from .confined import share_between_threads

progress = logging.getLogger("tabrail.progress")
"""Lines for the person who is waiting."""
progress.setLevel(logging.INFO)
progress.propagate = False


class _Screen(logging.Handler):
    """Prints progress. On a terminal, a `passing` line is overwritten by the next."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self._stream = stream

    def emit(self, record: logging.LogRecord) -> None:
        terminal = self._stream.isatty()
        if getattr(record, "terminal_only", False) and not terminal:
            return
        end = "" if terminal and getattr(record, "passing", False) else "\n"
        with suppress(OSError):  # A closed pipe is no reason to lose a run.
            start = "\r\033[K" if terminal else ""
            print(start + record.getMessage(), end=end, file=self._stream, flush=True)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Turns Ctrl-C back into a KeyboardInterrupt, after Beam has made it a RuntimeError."""
    pressed = []

    def interrupt(*_: object) -> None:
        pressed.append(True)
        raise KeyboardInterrupt

    with ExitStack() as stack:
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            with suppress(ValueError):  # Only the main thread gets signals.
                stack.callback(
                    signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, interrupt)
                )
        try:
            yield
        finally:
            if pressed:
                raise KeyboardInterrupt from None


@contextmanager
def quiet(log_file: str | os.PathLike = os.devnull, show_progress: bool = True) -> Iterator[None]:
    """Lets only tabrail's own progress reach standard error, until the last such block ends."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with _interruptible(), _redirect_output(log_file, show_progress):
        yield


def import_quietly(name: str, package: str | None = None) -> ModuleType:
    """Imports a module without the lines that TensorFlow, Beam and TFX print as they load."""
    if importlib.util.resolve_name(name, package) in sys.modules:
        return importlib.import_module(name, package)
    with quiet(show_progress=False):
        return importlib.import_module(name, package)


@share_between_threads
def _redirect_output(log_file: str | os.PathLike, show_progress: bool) -> Iterator[None]:
    with ExitStack() as stack:
        log = open(log_file, "a", buffering=1, encoding="utf-8", errors="replace")  # noqa: SIM115
        screen = sys.stderr
        sys.stdout.flush()
        for descriptor in 1, 2:
            saved = os.dup(descriptor)
            stack.callback(os.close, saved)
            stack.callback(os.dup2, saved, descriptor)
            os.dup2(log.fileno(), descriptor)
        if screen is sys.__stderr__:
            screen = stack.enter_context(open(saved, "w", closefd=False, errors="replace"))
        # Libraries keep hold of the stream that they first saw, so `log` is never closed here.
        stack.enter_context(redirect_stdout(log))
        stack.enter_context(redirect_stderr(log))
        stack.enter_context(warnings.catch_warnings())
        # In a notebook, loggers already hold the cell's stream.
        for logger in logging.root, logging.getLogger("tensorflow"):
            stack.callback(setattr, logger, "handlers", logger.handlers)
            logger.handlers = [logging.StreamHandler(log)]
        handlers: list[logging.Handler] = [logging.StreamHandler(log)]
        if show_progress:
            handlers.append(_Screen(screen))
        for handler in handlers:
            progress.addHandler(handler)
            stack.callback(progress.removeHandler, handler)
        yield
