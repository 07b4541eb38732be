"""Proves a Kubeflow installation with real runs, in a new workspace beside the config's own.

The tests follow on from each other. They need the config's KFP endpoint, its storage and kubectl.
"""

import json
import os
import subprocess
import time
import uuid

import kfp
import pytest
from helpers import QUICK, flattened, plain

from tabrail.modules.registry.workspace import Workspace
from tabrail.modules.support import files
from tabrail.pipeline import Config, load_config
from tabrail.pipeline.runners.kubeflow.submitting import TOKEN_VARIABLE, submit

PATIENCE = 3600
INHERITED = {"metadata", "kubeflow", "beam", "training"}


class Cluster:
    def __init__(self, given):
        name = f"tabrail-test-{uuid.uuid4().hex[:6]}"
        self.folder, cluster = files.Path(given.workspace).parent / name, given.kubeflow
        kept = given.model_dump(include=INHERITED, exclude_defaults=True)
        kept["training"] = kept.get("training", {}) | QUICK["training"]
        kept["kubeflow"]["name"] = name
        paths = {"data": f"{self.folder}/data", "workspace": f"{self.folder}/workspace"}
        self.config = Config(label="y", **paths, **QUICK | kept)
        self.namespace, self.releases = (
            cluster.namespace or "kubeflow",
            Workspace(self.config).releases,
        )
        token = os.environ.get(TOKEN_VARIABLE)
        self.client = kfp.Client(cluster.host, namespace=self.namespace, existing_token=token)

    def add(self, name, frame):
        files.write(self.folder / "data" / name, frame.to_csv(index=False))

    def start(self, **changes):
        config = type(self.config).model_validate(self.config.model_dump() | changes)
        return submit(config, None).split()[2]

    def finish(self, run_id):
        """KFP's state of the run, and the text of its report."""
        state = self.client.wait_for_run_completion(run_id, PATIENCE).state
        report = self.folder / f"workspace/reports/kubeflow-{run_id}.html"
        return state, report.read_text() if report.exists() else ""

    def kubectl(self, *words):
        command = ["kubectl", "--namespace", self.namespace, *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def running_pod(self, run_id, node):
        pods = json.loads(
            self.kubectl("get", "pods", "-l", f"pipeline/runid={run_id}", "-o", "json")
        )
        for pod in pods["items"]:
            name = pod["metadata"]["name"]
            if pod["status"]["phase"] == "Running" and f"Running {node}" in self.kubectl(
                "logs", name, "-c", "main"
            ):
                return name
        return None


def eventually(find):
    for _ in range(PATIENCE):
        if found := find():
            return found
        time.sleep(1)
    raise TimeoutError


@pytest.fixture(scope="module")
def cluster(request):
    found = Cluster(load_config(request.config.getoption("--cluster-config")))
    print(f"The test's files are in {found.folder}, and its runs in the experiment of that name.")
    return found


def test_a_first_run_pushes(cluster):
    cluster.add("1.csv", plain(2000))
    state, report = cluster.finish(cluster.start())
    assert (state, cluster.releases.versions()) == (
        "SUCCEEDED",
        [1],
    )
    assert "Pushed as version 1" in report


def test_a_second_run_survives_a_killed_trainer_and_is_compared_with_the_first(cluster):
    cluster.add("2.csv", plain(2000, seed=1))
    run_id = cluster.start()
    pod = eventually(lambda: cluster.running_pod(run_id, "Trainer"))
    cluster.kubectl("delete", "pod", pod, "--grace-period=0", "--force")
    state, report = cluster.finish(run_id)
    assert (state, cluster.releases.versions()) == (
        "SUCCEEDED",
        [1, 2],
    )
    assert "than for version 1" in report


def test_a_worse_model_is_refused(cluster):
    state, report = cluster.finish(cluster.start(**flattened("a")))
    assert (state, cluster.releases.versions()) == (
        "FAILED",
        [1, 2],
    )
    assert "was not blessed" in report


def test_a_scheduled_run_stops_on_broken_data_and_replaces_the_earlier_schedule(cluster):
    cluster.add("3.csv", plain(500, seed=2).assign(a=lambda frame: frame.a * 100))
    old, new = (submit(cluster.config, cron).split()[3] for cron in ("0 3 1 1 *", "* * * * *"))

    def scheduled_run():
        runs = cluster.client.list_runs(experiment_id=job.experiment_id, page_size=50).runs or []
        return next((run.run_id for run in runs if run.recurring_run_id == new), None)

    try:
        job = cluster.client.get_recurring_run(new)
        assert cluster.client.get_recurring_run(old).status == "DISABLED"
        run_id = eventually(scheduled_run)
    finally:
        for schedule in old, new:
            cluster.client.disable_recurring_run(schedule)
    state, report = cluster.finish(run_id)
    assert (state, cluster.releases.versions()) == ("FAILED", [1, 2])
    assert "Stopped by data validation" in report
    assert "3.csv" in report
