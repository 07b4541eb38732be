"""Runs `query_signatures.py` in a process of its own."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

TIMEOUT = 600

_waiting: list[subprocess.Popen] = []


def _start() -> subprocess.Popen:
    command = [sys.executable, "-P", str(Path(__file__).with_name("query_signatures.py"))]
    quiet = {"TF_CPP_MIN_LOG_LEVEL": "3", "CUDA_VISIBLE_DEVICES": ""}
    pipe = subprocess.PIPE
    return subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, env=os.environ | quiet
    )


@contextmanager
def start_process_early() -> Iterator[None]:
    """Lets the process import TensorFlow while this one is busy with other work."""
    _waiting.append(_start())
    try:
        yield
    finally:
        while _waiting:
            with _waiting.pop() as unused:
                unused.kill()


def ask(request: dict[str, Any]) -> subprocess.CompletedProcess:
    with _waiting.pop() if _waiting else _start() as process:
        try:
            output, errors = process.communicate(json.dumps(request) + "\n", TIMEOUT)
        finally:
            process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)
