"""Uploads the pipeline as a new version, and starts or schedules a run of it."""

import os
import re
import tempfile

import kfp
from kfp.client import (
    KF_PIPELINES_SA_TOKEN_ENV,
    KF_PIPELINES_SA_TOKEN_PATH,
    ServiceAccountTokenVolumeCredentials,
)

from ....modules.errors import InputError
from ....modules.settings.config import Config
from ...lineage.runs import make_run_id
from .compiling import compile_pipeline

TOKEN_VARIABLE = "TABRAIL_KUBEFLOW_TOKEN"


def _find_pod_token() -> ServiceAccountTokenVolumeCredentials | None:
    """Returns the token that Kubeflow mounts in a pod. kfp uses it only if no host is named."""
    path = os.environ.get(KF_PIPELINES_SA_TOKEN_ENV) or KF_PIPELINES_SA_TOKEN_PATH
    return ServiceAccountTokenVolumeCredentials(path) if os.path.exists(path) else None


def submit(config: Config, schedule: str | None) -> str:
    """Returns a line that says what was started."""
    cluster, version_name = config.kubeflow, make_run_id()
    if not (cluster.host and config.data):
        raise InputError(
            "Set kubeflow.host to the Kubeflow Pipelines endpoint, and `data` to the files."
        )
    if schedule and not schedule.startswith("@"):
        if len(fields := schedule.split()) not in (5, 6):
            raise InputError(f'--schedule takes a cron line such as "0 3 * * *", not "{schedule}".')
        schedule = " ".join(["0"] * (6 - len(fields)) + fields)  # KFP's first field is seconds.
    with tempfile.TemporaryDirectory() as folder:
        compile_pipeline(config, package := f"{folder}/{cluster.name}.yaml")
        client = kfp.Client(
            cluster.host,
            namespace=cluster.namespace or "kubeflow",
            existing_token=os.environ.get(TOKEN_VARIABLE),
            credentials=_find_pod_token(),
        )
        pipeline_id = client.get_pipeline_id(cluster.name, cluster.namespace)
        if pipeline_id is None:
            pipeline_id = client.upload_pipeline(
                package, cluster.name, namespace=cluster.namespace
            ).pipeline_id
        version = client.upload_pipeline_version(package, version_name, pipeline_id=pipeline_id)
    target = {
        "experiment_id": client.create_experiment(
            cluster.name, namespace=cluster.namespace
        ).experiment_id,
        "job_name": f"{cluster.name}-{version_name}",
        "pipeline_id": pipeline_id,
        "version_id": version.pipeline_version_id,
        "service_account": cluster.service_account,
    }
    if schedule:
        job = client.create_recurring_run(**target, cron_expression=schedule, no_catchup=True)
        found = client.list_recurring_runs(
            page_size=200, sort_by="created_at desc", experiment_id=target["experiment_id"]
        )
        earlier = [
            other.recurring_run_id
            for other in found.recurring_runs or []
            if other.status == "ENABLED"
            and other.recurring_run_id != job.recurring_run_id
            and re.fullmatch(
                rf"{re.escape(cluster.name)}-\d{{8}}-\d{{6}}-\w{{4}}", other.display_name
            )
        ]
        for other in earlier:  # Those that `submit` made would go on running an old version.
            client.disable_recurring_run(other)
        replaced = f" It replaces {', '.join(earlier)}." if earlier else ""
        return (
            f"Scheduled recurring run {job.recurring_run_id} of version {version_name}.{replaced}"
        )
    return f"Started run {client.run_pipeline(**target).run_id} of version {version_name}."
