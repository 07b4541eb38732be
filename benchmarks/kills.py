"""Kills each command that changes a workspace, at random moments of its writing.

After each kill, the model in service must answer as it did before the command or after it. The
command must then finish its work when it is given again.

python benchmarks/kills.py [--kills 10] [--seed 0]
"""

import argparse
import random
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

import tabrail
from tabrail.pipeline import EXAMPLE_DATA

# Runs a command, and counts its changes to the workspace. SIGALRM then ends it with no clean-up,
# a moment after the chosen one. A run's artifacts and log are not counted: they precede its push.
VICTIM = """
import os, signal, sys
from tabrail.pipeline.cli import main

chosen, delay, seen = int(sys.argv.pop(1)), float(sys.argv.pop(1)), 0
screen = os.dup(1)  # A run sends its standard output to the log.
skipped = ("/artifacts", "/logs", "/runs", ".lock") if sys.argv[1] == "run" else ()

def count(event, arguments):
    global seen
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event in ("os.rename", "os.remove", "os.rmdir", "shutil.rmtree"):
        path = str(arguments[0])
        if "/workspace/" in path and not any(part in path for part in skipped):
            seen += 1
            os.write(screen, b"<write>")
            if seen == chosen:
                signal.setitimer(signal.ITIMER_REAL, delay)

sys.addaudithook(count)
main()
"""
RUN = ["run", "rows.csv", "--label", "income", "--set", "model.effort=quick"]
RUN += ["--set", "evaluation.tolerance=1"]


class Trials:
    def __init__(self, folder: Path, rows: pd.DataFrame, kills: int, seed: int) -> None:
        self.folder, self.workspace, self.rows = folder, folder / "workspace", rows
        self.kills, self.random, self.failures = kills, random.Random(seed), 0

    def call(self, *words: str, write: int = 0, delay: float = 1e-6) -> subprocess.CompletedProcess:
        command = [sys.executable, "-c", VICTIM, str(write), str(delay), *words]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True)

    def predict(self) -> list[float]:
        return tabrail.load(self.workspace).predict(self.rows)["probability_>50K"].tolist()

    def copy_workspace(self, source: Path, target: Path) -> None:
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(source, target, symlinks=True)

    def kill(self, name: str, command: list[str], afterwards: list[str]) -> None:
        """Kills a command many times, each time from the same state. Leaves it finished."""
        self.copy_workspace(self.workspace, saved := self.folder / "saved")
        before, whole = self.predict(), self.call(*command)
        whole.check_returncode()
        after, writes, killed = self.predict(), whole.stdout.count("<write>"), 0
        while killed < self.kills:
            self.copy_workspace(saved, self.workspace)
            write, delay = self.random.randint(1, writes), 10 ** self.random.uniform(-6, -2)
            if self.call(*command, write=write, delay=delay).returncode != -signal.SIGALRM:
                continue
            killed += 1
            was_whole, again = self.predict() in (before, after), self.call(*command)
            had_finished = "nothing to accept" in again.stderr or "is held" in again.stderr
            then = self.call(*afterwards)
            works = (again.returncode == 0 or had_finished) and then.returncode == 0
            sound = was_whole and works and self.predict() == after
            self.failures += not sound
            verdict = "sound" if sound else f"FAILED\n{again.stderr}{then.stderr}"
            print(f"{name}, at write {write} of {writes}: {verdict}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=10, help="For each of the five commands.")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    table = pd.read_csv(EXAMPLE_DATA, skipinitialspace=True)[:2000]
    with tempfile.TemporaryDirectory() as folder:
        trials = Trials(Path(folder), table[:5].copy(), options.kills, options.seed)
        table.to_csv(f"{folder}/rows.csv", index=False)
        trials.call(*RUN).check_returncode()

        push = [*RUN, "--set", "seed=1"]
        trials.call(*push, write=1)  # It leaves the trained model in the cache.
        trials.kill("push", push, ["lineage"])
        trials.call(*RUN, "--set", "seed=2", "--set", "release.approval=manual").check_returncode()
        trials.kill("promotion", ["promote"], ["lineage"])
        trials.kill("rollback", ["rollback", "--to", "1"], ["lineage"])
        trials.call("rollback", "--to", "3").check_returncode()
        trials.kill("prune", ["prune", "--keep", "1"], ["lineage"])

        table["hours-per-week"] *= 60
        table.to_csv(f"{folder}/rows.csv", index=False)
        trials.call("check", "rows.csv")
        trials.kill("acceptance", ["schema", "accept"], ["check", "rows.csv"])
    print(f"{trials.failures} of {5 * options.kills} kills did harm.")
    sys.exit(trials.failures > 0)


if __name__ == "__main__":
    main()
