import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import pairwise
from urllib.parse import urlsplit

import kfp_server_api as api
import pytest
import yaml
from helpers import BIN, QUICK, ROOT, STEPS, plain
from kfp import components, local

from tabrail.modules.errors import InputError
from tabrail.modules.settings.config import PASSWORD_VARIABLE
from tabrail.pipeline import Config, lineage
from tabrail.pipeline.config import build_config
from tabrail.pipeline.lineage.runs import find_run
from tabrail.pipeline.runners.kubeflow.compiling import compile_pipeline
from tabrail.pipeline.runners.kubeflow.submitting import submit

CLUSTER = [
    "data=/mnt/tabrail/in/*.csv",
    "label=y",
    "workspace=/mnt/tabrail/workspace",
    "metadata=postgresql://tabrail@db/tabrail",
    "kubeflow.image=tabrail:cpu",
]


def compiled(tmp_path, *settings):
    compile_pipeline(build_config({}, [*CLUSTER, *settings]), str(tmp_path / "pipeline.yaml"))
    spec, platform = yaml.safe_load_all((tmp_path / "pipeline.yaml").read_text())
    containers = {
        name[5:]: item["container"] for name, item in spec["deploymentSpec"]["executors"].items()
    }
    pods = {
        name[5:]: item
        for name, item in platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"].items()
    }
    return spec, containers, pods


def test_each_tfx_node_is_one_task_with_its_mount_secrets_and_resources(tmp_path, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, "very-secret")
    spec, containers, pods = compiled(
        tmp_path,
        "kubeflow.secrets.cloud.key=CLOUD_KEY",
        "kubeflow.retries=3",
        "kubeflow.memory=3Gi",
        "kubeflow.env.AWS_ENDPOINT_URL=http://store",
        "kubeflow.secret_mounts.keys=/keys",
    )
    tasks = spec["root"]["dag"]["tasks"]
    names = {key: task["taskInfo"]["name"] for key, task in tasks.items()}
    graph = {
        names[key]: {names[other] for other in task.get("dependentTasks", [])}
        for key, task in tasks.items()
    }
    chain = STEPS[:7]
    assert graph == {
        "WorkspaceReader": set(),
        **{later: {earlier} for earlier, later in pairwise(chain)},
        "Evaluator": {"Trainer"},
        "InfraValidator": {"Trainer"},
        "Pusher": {"Evaluator", "InfraValidator"},
    }
    assert set(spec["root"]["inputDefinitions"]["parameters"]) == {
        "data",
        "label",
        "epochs",
        "seed",
        "settings",
    }
    assert "very-secret" not in (tmp_path / "pipeline.yaml").read_text()
    for key, task in tasks.items():
        assert re.fullmatch("[a-z-]+", key)
        assert not task["cachingOptions"]
        assert task["retryPolicy"]["maxRetryCount"] == 3
        assert containers[key]["resources"]["resourceMemoryLimit"] == "3Gi"
        assert "accelerator" not in containers[key]["resources"]
        assert pods[key]["pvcMount"][0]["mountPath"] == "/mnt/tabrail"
        assert [item["keyToEnv"][0]["envVar"] for item in pods[key]["secretAsEnv"]] == [
            PASSWORD_VARIABLE,
            "CLOUD_KEY",
        ]
        assert not any("optional" in item for item in pods[key]["secretAsEnv"])
        assert pods[key]["secretAsVolume"][0]["mountPath"] == "/keys"
        assert containers[key]["env"] == [{"name": "AWS_ENDPOINT_URL", "value": "http://store"}]
        assert task["retryPolicy"]["backoffMaxDuration"] == f"{30 * 24 * 3600}s"
    shown = spec["components"]["comp-evaluator"]["outputDefinitions"]["artifacts"].values()
    assert {item["artifactType"]["schemaTitle"] for item in shown} == {
        "system.Metrics",
        "system.ClassificationMetrics",
        "system.Markdown",
        "system.HTML",
    }


@pytest.mark.parametrize(
    "settings, resource, count, selector",
    [
        (["training.accelerator=gpu", "training.devices=2"], "nvidia.com/gpu", "2", None),
        (
            [
                "training.accelerator=tpu",
                "kubeflow.tpu_type=tpu-v5-lite-podslice",
                "kubeflow.tpu_topology=2x2",
            ],
            "google.com/tpu",
            "4",
            {
                "labels": {
                    "cloud.google.com/gke-tpu-accelerator": "tpu-v5-lite-podslice",
                    "cloud.google.com/gke-tpu-topology": "2x2",
                }
            },
        ),
    ],
)
def test_only_the_trainer_and_tuner_ask_for_the_device(
    tmp_path, settings, resource, count, selector
):
    _, containers, pods = compiled(
        tmp_path,
        *settings,
        "tuning.trials=2",
        "kubeflow.accelerator_image=big",
        "data=gs://b/in",
        "workspace=s3://b/w",
    )
    assert {key for key, item in containers.items() if "accelerator" in item["resources"]} == {
        "trainer",
        "tuner",
    }
    assert {key for key, item in containers.items() if item["image"] == "big"} == {
        "trainer",
        "tuner",
    }
    asked = containers["trainer"]["resources"]["accelerator"]
    assert (asked["resourceType"], asked["resourceCount"]) == (resource, count)
    assert pods["trainer"]["tolerations"][0]["key"] == resource
    assert pods["trainer"].get("nodeSelector") == selector
    assert "tolerations" not in pods["evaluator"]
    assert "pvcMount" not in pods["evaluator"]


@pytest.mark.parametrize(
    "setting, words",
    [
        ("metadata=null", "SQLite"),
        ("data=/home/me/d.csv", "data: pods"),
        ("workspace=/mnt/tabrail/../w", "workspace: pods"),
        ("training.accelerator=tpu", "tpu_type"),
    ],
)
def test_what_cannot_work_on_a_cluster_is_refused(tmp_path, setting, words):
    with pytest.raises(InputError, match=words):
        compiled(tmp_path, setting)


def test_a_tpu_slice_of_two_hosts_is_refused(tmp_path):
    tpu = "training.accelerator=tpu", "kubeflow.tpu_type=tpu-v5p-slice"
    assert compiled(tmp_path, *tpu, "kubeflow.tpu_topology=2x2x1")
    with pytest.raises(InputError, match="one host"):
        compiled(tmp_path, *tpu, "kubeflow.tpu_topology=2x2x2")


def test_a_run_without_an_id_of_its_own_fails(capsys):
    from tabrail.pipeline.runners.kubeflow.step import run_step

    with pytest.raises(SystemExit, match="2"):
        run_step("Trainer", "{}", "{{$.pipeline_job_uuid}}", "d.csv", "y", 0, 0, [])
    assert "2.5 or later" in capsys.readouterr().err


def test_the_manifests_make_what_the_defaults_name():
    made = {
        item["kind"]: item
        for path in ROOT.glob("deploy/*.yaml")
        for item in yaml.safe_load_all(path.read_text())
    }
    defaults = Config().kubeflow
    assert made["PersistentVolumeClaim"]["metadata"]["name"] == defaults.volume_claim
    password = made["StatefulSet"]["spec"]["template"]["spec"]["containers"][0]["env"][-1]
    assert password["valueFrom"]["secretKeyRef"] == {
        "name": defaults.password_secret,
        "key": "password",
    }


class StandIn(BaseHTTPRequestHandler):
    """KFP's v2beta1 API, with requests and answers in the models generated from its spec."""

    def answer(self):
        path, seen = urlsplit(self.path).path.removeprefix("/apis/v2beta1/"), self.server.seen
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        uploaded = [api.V2beta1Pipeline(pipeline_id="p1")] * ("pipelines/upload" in seen)
        names = [json.loads(job)["display_name"] for job in seen.get("recurringruns", [])]
        jobs = [
            api.V2beta1RecurringRun(recurring_run_id=f"j{n}", display_name=name, status="ENABLED")
            for n, name in enumerate(["made in the UI", *names])
        ]
        models = {
            "GET healthz": api.V2beta1GetHealthzResponse(multi_user=False),
            "GET pipelines": api.V2beta1ListPipelinesResponse(pipelines=uploaded or None),
            "GET experiments": api.V2beta1ListExperimentsResponse(),
            "POST pipelines/upload": api.V2beta1Pipeline(pipeline_id="p1"),
            "POST pipelines/upload_version": api.V2beta1PipelineVersion(
                pipeline_id="p1", pipeline_version_id="v1"
            ),
            "POST experiments": api.V2beta1Experiment(experiment_id="e1"),
            "POST runs": api.V2beta1Run(run_id="r1"),
            "POST recurringruns": api.V2beta1RecurringRun(recurring_run_id=f"j{len(jobs)}"),
            "GET recurringruns": api.V2beta1ListRecurringRunsResponse(recurring_runs=jobs),
            "POST recurringruns/j1:disable": {},
        }
        seen["authorization"] = self.headers["authorization"]
        if self.command == "POST":
            seen.setdefault(path, []).append(body)
        content = json.dumps(
            api.ApiClient().sanitize_for_serialization(models[f"{self.command} {path}"])
        )
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(content.encode())

    do_GET = do_POST = answer


def test_submit_uploads_a_version_and_starts_or_schedules_it():
    with HTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.seen = seen = {}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        config = build_config(
            {},
            [
                *CLUSTER,
                f"kubeflow.host=http://127.0.0.1:{server.server_port}",
                "kubeflow.service_account=trainer",
            ],
        )
        assert "run r1" in submit(config, None)
        assert "run j1" in submit(config, "0 3 * * *")
        assert submit(config, "0 4 * * *").endswith("It replaces j1.")
        server.shutdown()
    assert len(seen["pipelines/upload"]) == 1
    assert len(seen["pipelines/upload_version"]) == 3
    assert b"comp-csv-example-gen" in seen["pipelines/upload_version"][0]
    started, scheduled = json.loads(seen["runs"][0]), json.loads(seen["recurringruns"][0])
    for request in started, scheduled:
        assert request["pipeline_version_reference"] == {
            "pipeline_id": "p1",
            "pipeline_version_id": "v1",
        }
        assert (request["service_account"], request["experiment_id"]) == ("trainer", "e1")
    assert scheduled["trigger"]["cron_schedule"]["cron"] == "0 0 3 * * *"


def test_submit_sends_the_token_that_kubeflow_mounts_in_a_pod(tmp_path, monkeypatch):
    (tmp_path / "token").write_text("of-the-pod")
    monkeypatch.setenv("KF_PIPELINES_SA_TOKEN_PATH", str(tmp_path / "token"))
    with HTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.seen = {}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        submit(
            build_config({}, [*CLUSTER, f"kubeflow.host=http://127.0.0.1:{server.server_port}"]),
            None,
        )
        server.shutdown()
    assert server.seen["authorization"] == "Bearer of-the-pod"


@pytest.mark.system
@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_the_compiled_yaml_pushes_finds_its_baseline_and_stops(
    database, tmp_path, monkeypatch, inbox
):
    from tabrail.pipeline.runners.kubeflow.step import run_step

    monkeypatch.setenv("PATH", f"{BIN}:{os.environ['PATH']}")
    cluster = {"image": "python:3.13", "mount_path": str(tmp_path), "retries": 0}
    config = Config(
        label="y", workspace=tmp_path / "workspace", metadata=database, kubeflow=cluster, **QUICK
    )
    compile_pipeline(config, str(tmp_path / "pipeline.yaml"))
    pipeline = components.load_component_from_file(str(tmp_path / "pipeline.yaml"))

    def start(name, frame):
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
        local.init(
            local.SubprocessRunner(use_venv=False),
            pipeline_root=str(tmp_path / name),
            raise_on_error=False,
        )
        pipeline(data=str(tmp_path / f"{name}.csv"), settings=["slices=[c]"])
        return find_run(config)

    def shown(name, path):
        return next((tmp_path / name).glob(f"*/{path}")).read_text()

    first = start("first", plain(1000))
    assert (first.status, first.version, len(first.evaluation.slices)) == ("pushed", 1, 4)
    assert "Pushed as version 1" in shown("first", "pusher/report")
    ui = json.loads(shown("first", "evaluator/executor_output.json"))["artifacts"]
    assert ui["metrics"]["artifacts"][0]["metadata"]["auc"] == first.metrics["auc"]
    assert {"confidenceMetrics", "confusionMatrix"} <= set(ui["curves"]["artifacts"][0]["metadata"])

    second = start("second", plain(3000, seed=1))
    assert (second.version, second.evaluation.baseline_version) == (2, 1)
    for node in "Trainer", "Pusher":  # A retried task.
        fixed = config.model_dump_json(exclude_defaults=True)
        run_step(
            node,
            fixed,
            second.run_id.removeprefix("kubeflow-"),
            str(tmp_path / "second.csv"),
            "y",
            12,
            0,
            [],
        )
    assert len(os.listdir(tmp_path / "workspace/artifacts/Trainer/model")) == 2

    third = start("third", plain(3000, seed=2).assign(a=lambda f: f.a * 100))
    assert third.status == "invalid_data"
    assert "Trainer" not in third.steps
    assert shown("third", "example-validator/verdict").startswith("# Stopped by data validation")
    assert [message["title"] for message in inbox] == ["tabrail: invalid data"]
    traced = lineage(config)
    assert traced["version"] == 2
    assert traced["files"][0]["path"].endswith("second.csv")
    assert all(f'"step": "{name}"' in json.dumps(traced) for name in second.steps)
