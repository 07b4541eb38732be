"""Keeps `tabrail serve` under load while real runs push versions and rollbacks withdraw them.

python benchmarks/endurance.py [--minutes 60] [--changes 100]
"""

import argparse
import collections
import http.client
import json
import re
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import pandas as pd

from tabrail.pipeline import EXAMPLE_DATA

TABRAIL = Path(sys.executable).with_name("tabrail")
# Each client has a route, the rows in each of its requests, and the seconds between two of them.
CLIENTS = [("predict", 1, 0.03)] * 3 + [("predict", 100, 0.3), ("explain", 1, 5)]


class Load:
    """Clients that send requests until they are stopped, and count what they get."""

    def __init__(self, port: int, rows: list[dict]) -> None:
        self.port, self.rows, self.stopped = port, rows, threading.Event()
        self.statuses = [collections.Counter() for _ in CLIENTS]
        self.version = 0
        self.threads = [threading.Thread(target=self._send, args=(n,)) for n in range(len(CLIENTS))]
        for thread in self.threads:
            thread.start()

    def _send(self, number: int) -> None:
        route, size, pause = CLIENTS[number]
        body = json.dumps({"instances": self.rows[number : number + size]})
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        while not self.stopped.wait(pause):
            try:
                connection.request("POST", f"/v1/models/tabrail:{route}", body)
                response = connection.getresponse()
                response.read()
                self.statuses[number][response.status] += 1
                self.version = int(response.getheader("X-Model-Version", 0))
            except (OSError, http.client.HTTPException) as error:
                self.statuses[number][type(error).__name__] += 1
                connection.close()
            if pause > 1:  # The server may close a connection that is idle for so long.
                connection.close()

    def wait_for(self, version: int) -> None:
        deadline = time.monotonic() + 120
        while self.version != version:
            if time.monotonic() > deadline:
                raise TimeoutError(f"The server has not taken up version {version}.")
            time.sleep(0.1)

    def stop(self) -> collections.Counter:
        self.stopped.set()
        for thread in self.threads:
            thread.join()
        return sum(self.statuses, collections.Counter())


def change_version(folder: str, number: int) -> int:
    """Pushes a model from a new seed, or rolls one back. Returns the version now in service."""
    command = ["run", "rows.csv", "--label", "income", "--set", f"seed={number}"]
    command += ["--set", "evaluation.tolerance=1", "--set", "model.effort=quick"]
    done = subprocess.run(
        [TABRAIL, *(["rollback"] if number % 5 in (2, 4) else command)],
        cwd=folder,
        capture_output=True,
        text=True,
        check=True,
    )
    return int(re.search(r"(?:Pushed as version|^Version) (\d+)", done.stdout, re.M)[1])


def read_memory(process: int) -> float:
    """Returns a process's resident memory in MiB."""
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process}/status").read_text())[1]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--changes", type=int, default=100)
    options = parser.parse_args()
    table = pd.read_csv(EXAMPLE_DATA, skipinitialspace=True)[:3000]
    pace, memory = 60 * options.minutes / options.changes, []
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(f"{folder}/rows.csv", index=False)
        change_version(folder, 0)
        command = [TABRAIL, "serve", "--port", "0", "--log", "requests"]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
            port = int(re.search(r":(\d+)/", server.stderr.readline())[1])
            threading.Thread(target=sys.stderr.writelines, args=[server.stderr]).start()
            load = Load(port, table.drop(columns="income").to_dict("records"))
            started = time.monotonic()
            try:
                time.sleep(20)
                memory.append(read_memory(server.pid))
                for number in range(1, options.changes + 1):
                    load.wait_for(version := change_version(folder, number))
                    time.sleep(max(started + number * pace - time.monotonic(), 3))
                    memory.append(read_memory(server.pid))
                    print(f"change {number}: version {version}, {memory[-1]:.0f} MiB", flush=True)
            finally:
                statuses = load.stop()
                server.terminate()
    print(f"{(time.monotonic() - started) / 60:.0f} minutes, answers: {dict(statuses)}")
    print(f"MiB: {memory[0]:.0f} at first, {max(memory):.0f} at most, {memory[-1]:.0f} at last")
    sys.exit(set(statuses) != {200} or max(memory) > 1.2 * memory[0])


if __name__ == "__main__":
    main()
