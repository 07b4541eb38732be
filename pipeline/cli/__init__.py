"""The `tabrail` command. Each command imports what it needs, so that help and errors are quick."""

import gc
import json
import os
import signal
import sys
import traceback

from ...modules.errors import InputError, TrainingError
from ...modules.support.cpus import limit_library_threads
from ...modules.support.scratch import remove_own_folders
from . import data, deploy, pages, releases, scoring, training
from .options import app, refuse_repeated_options

__all__ = ["data", "deploy", "main", "pages", "releases", "scoring", "training"]


def main() -> None:
    verbose = "--verbose" in sys.argv
    os.environ.setdefault("GLOG_minloglevel", "2")  # Or ML Metadata announces each connection.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # Or its idle threads spin for 0.1 s.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    limit_library_threads()
    signal.signal(signal.SIGTERM, _terminate)
    gc.freeze()
    gc.set_threshold(1_500_000, 10, 10)  # Importing TFX makes a million objects that all stay.
    try:
        refuse_repeated_options(words := [word for word in sys.argv[1:] if word != "--verbose"])
        app(words, prog_name="tabrail")
    except SystemExit as done:
        if (code := int(done.code or 0)) == 130:
            print("Interrupted.", file=sys.stderr)
    except Exception as error:
        expected = isinstance(error, InputError)
        code, notes = 2 if expected else 1, getattr(error, "__notes__", [])
        text = (
            str(error) if isinstance(error, TrainingError) else f"{type(error).__name__}: {error}"
        )
        message = str(error) if expected else " ".join([text, *notes])
        print(traceback.format_exc() if verbose else message, file=sys.stderr)
        if "--json" in sys.argv:
            print(json.dumps({"status": "error", "error": message}))
    remove_own_folders()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)  # All is written by now, and TensorFlow takes a second to tear itself down.


def _terminate(number: int, _: object) -> None:
    """Dies of the signal as usual, but takes the scratch copies of the user's rows along."""
    remove_own_folders()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # A container's first process ignores the signal.
