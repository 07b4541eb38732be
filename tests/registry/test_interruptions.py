"""Kills, full disks and runs that overlap."""

import json
import os
import signal
import subprocess
import sys

import pytest
from helpers import BIN, QUICK, QUICK_FLAGS, STEPS, executed, plain, tabrail

from tabrail.modules.model.predictor import Predictor
from tabrail.pipeline import Config, run
from tabrail.pipeline.lineage.runs import find_run

KILLER = """
import os, signal, sys
from tabrail.components.executor import Executor
from tabrail.modules.support import files
from tabrail.pipeline import cli

victim, do, write = sys.argv.pop(1), Executor.execute, files.write

def die():
    os.kill(os.getpid(), signal.SIGKILL)

def do_then_die(self, *arguments):
    do(self, *arguments)
    if self.context.pipeline_node.node_info.id == victim:
        die()

Executor.execute = do_then_die
if victim == ".pushing":
    files.write = lambda path, data: die() if victim in path.parts else write(path, data)
cli.main()
"""


@pytest.fixture
def config(tmp_path):
    """A workspace that serves version 1, whose data has grown since."""
    config = Config(data=tmp_path / "d.csv", label="y", workspace=tmp_path / "workspace", **QUICK)
    plain(1000).to_csv(config.data, index=False)
    run(config)
    plain(500, seed=1).to_csv(config.data, index=False, header=False, mode="a")
    return config


def words(config):
    return ["run", config.data, "--workspace", config.workspace, "--json", *QUICK_FLAGS]


def assert_whole(config, versions):
    assert sorted(os.listdir(f"{config.workspace}/serving")) == versions
    assert Predictor(f"{config.workspace}/serving/{versions[-1]}").card.label.name == "y"


@pytest.mark.system
def test_a_kill_in_each_step_loses_nothing(config):
    for victim in [*STEPS[:-1], ".pushing", "Pusher"]:
        # The two validators run in either order. With a new model, neither is cached.
        more = ["--set=seed=1"] if victim == "Evaluator" else []
        command = [sys.executable, "-c", KILLER, victim, *words(config), *more]
        done = subprocess.run(command, capture_output=True)
        assert done.returncode == -signal.SIGKILL, victim
        assert_whole(config, ["1", "2"] if victim == "Pusher" else ["1"])
        assert find_run(config).status == "failed"
    dead = find_run(config).run_id
    last = run(config)
    assert (last.status, last.version, executed(last)) == ("up_to_date", 2, set())
    assert find_run(config, dead).steps["Pusher"].state == "failed"
    assert (
        json.loads(tabrail("lineage", "--json", "--workspace", config.workspace).stdout)["version"]
        == 2
    )


@pytest.mark.system
def test_a_full_disk_loses_nothing(config, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        small = config.model_copy(update={"workspace": str(disk / "workspace")})
        assert run(plain(1000), small).status == "pushed"
        failures = 0
        for room in 0, 60_000, 400_000, 800_000:
            (disk / "filler").write_bytes(b"")
            free = os.statvfs(disk).f_bavail * os.statvfs(disk).f_frsize
            (disk / "filler").write_bytes(bytes(free - room))
            if (done := tabrail(*words(small))).returncode == 0:
                break
            failures += 1
            assert (done.returncode, json.loads(done.stdout)["status"]) == (1, "error"), done.stderr
            assert "Traceback" not in done.stderr
            assert_whole(small, ["1"])
        (disk / "filler").unlink()
        assert failures >= 3
        assert run(small).version == 2
        assert_whole(small, ["1", "2"])
    finally:
        subprocess.run(["umount", "-l", disk], check=True)


@pytest.mark.system
def test_a_second_run_waits_for_the_first(config):
    runs = [
        subprocess.Popen(
            [BIN / "tabrail", *words(config)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for _ in "ab"
    ]
    outputs = [process.communicate() for process in runs]
    assert sorted(json.loads(out)["status"] for out, _ in outputs) == ["pushed", "up_to_date"]
    assert any("Waiting for another run" in errors for _, errors in outputs)
    assert_whole(config, ["1", "2"])
