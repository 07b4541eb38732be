"""Starts `tabrail serve` on loopback, with a client for it."""

import re
import subprocess
from contextlib import contextmanager

import httpx
from helpers import BIN


@contextmanager
def serving(workspace, *options):
    command = [BIN / "tabrail", "serve", "--port=0", "--workspace", workspace, *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            root = re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())[0]
            with httpx.Client(base_url=f"{root}/v1/models/", timeout=60) as client:
                yield client, root
        finally:
            process.terminate()
            client.errors = process.stderr.read()
