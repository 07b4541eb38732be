"""Sends the libraries' chatter, C++ included, to a log file."""

import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import TextIO

progress = logging.getLogger("tabrail.progress")
"""Lines for the person who is waiting."""
progress.setLevel(logging.INFO)
progress.propagate = False


class _Screen(logging.Handler):
    """On a terminal, a `passing` line, such as an epoch's, is overwritten by the next."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self._stream = stream

    def emit(self, record: logging.LogRecord) -> None:
        terminal = self._stream.isatty()
        if getattr(record, "terminal_only", False) and not terminal:
            return
        end = "" if terminal and getattr(record, "passing", False) else "\n"
        with suppress(OSError):  # A closed pipe is no reason to lose a run.
            print(
                "\r\033[K" * terminal + record.getMessage(), end=end, file=self._stream, flush=True
            )


@contextmanager
def _interruptible() -> Iterator[None]:
    """Beam turns Ctrl-C into a RuntimeError. This turns it back."""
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
    """Only tabrail's own progress reaches standard error."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with _interruptible(), ExitStack() as stack:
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
        for handler in [logging.StreamHandler(log), *[_Screen(screen)] * show_progress]:
            progress.addHandler(handler)
            stack.callback(progress.removeHandler, handler)
        yield
