"""Turns the one pipeline definition into KFP YAML."""

import re
from typing import Any

from kfp import compiler, dsl, kubernetes

from ....modules.settings.config import PASSWORD_VARIABLE, PATHS, Config
from ...graph import build_pipeline
from .checks import count_tpu_chips, is_on_volume, require_cluster_ready
from .tasks import BODIES, plain

ACCELERATED = ("Trainer", "Tuner")
RESOURCES = {"gpu": "nvidia.com/gpu", "tpu": "google.com/tpu"}


def compile_pipeline(config: Config, output: str) -> None:
    """Reads no data, and opens no database."""
    require_cluster_ready(config)
    nodes = build_pipeline(config, config.kubeflow.name).components
    fixed = config.model_dump_json(exclude_defaults=True, exclude={"code_paths"})

    @dsl.pipeline(name=config.kubeflow.name)
    def pipeline(
        data: str = config.data or "",
        label: str = config.label or "",
        epochs: int = config.training.epochs or 0,
        seed: int = config.seed,
        settings: list = [],  # noqa: B006
    ) -> None:
        """Validates a table, trains on it, and pushes the model if it passes.

        Args:
            data: A file, a folder or a glob, read when the run starts.
            label: The column to predict.
            epochs: 0 adapts to the data.
            seed: Makes a run repeatable on CPU.
            settings: More of the config, as "key=value" strings.
        """
        tasks: dict[str, Any] = {}
        ancestors: dict[str, set[str]] = {}
        for node in nodes:
            tasks[node.id] = task = _build_component(node.id, config)(
                node=node.id,
                config=fixed,
                run_id=dsl.PIPELINE_JOB_ID_PLACEHOLDER,
                data=data,
                label=label,
                epochs=epochs,
                seed=seed,
                settings=settings,
            )
            parents = {other.id for other in node.upstream_nodes}
            implied = set().union(*(ancestors[name] for name in parents))
            ancestors[node.id] = parents | implied
            task.after(*(tasks[name] for name in sorted(parents - implied)))  # For a tidy graph.
            _place(task.set_display_name(node.id), node.id, config)

    compiler.Compiler().compile(pipeline, output)


def _find_accelerator(node: str, config: Config) -> str | None:
    return RESOURCES.get(config.training.accelerator) if node in ACCELERATED else None


def _build_component(node: str, config: Config) -> Any:
    cluster = config.kubeflow
    image = cluster.accelerator_image if _find_accelerator(node, config) else None
    component = dsl.component(
        BODIES.get(node, plain), base_image=image or cluster.image, install_kfp_package=False
    )
    component.name = component.component_spec.name = re.sub(
        r"(?<=[a-z0-9])(?=[A-Z])|[\W_]+", "-", node
    ).lower()
    return component


def _place(task: Any, node: str, config: Config) -> None:
    cluster = config.kubeflow
    task.set_caching_options(False)  # TFX's cache sees the data's content. KFP's would not.
    task.set_cpu_request(cluster.cpu).set_memory_request(cluster.memory).set_memory_limit(
        cluster.memory
    )
    # Argo retries no task that has run for longer than this, which is an hour by default.
    task.set_retry(cluster.retries, backoff_max_duration="30d")
    if any(is_on_volume(getattr(config, key), config) for key in PATHS):
        kubernetes.mount_pvc(task, cluster.volume_claim, cluster.mount_path)
    password = (
        {cluster.password_secret: {"password": PASSWORD_VARIABLE}}
        if cluster.password_secret
        else {}
    )
    for name, variables in [*password.items(), *cluster.secrets.items()]:
        # KFP before 2.15 refuses the field `optional`, which None leaves out.
        kubernetes.use_secret_as_env(task, name, variables, optional=None)
    for name, folder in cluster.secret_mounts.items():
        kubernetes.use_secret_as_volume(task, name, folder)
    for name, text in cluster.env.items():
        task.set_env_variable(name, text)
    if cluster.image_pull_secrets:
        kubernetes.set_image_pull_secrets(task, cluster.image_pull_secrets)
    if resource := _find_accelerator(node, config):
        count, selector = config.training.devices or 1, cluster.accelerator_selector
        if config.training.accelerator == "tpu":
            count = count_tpu_chips(config)
            selector = selector | {
                "cloud.google.com/gke-tpu-accelerator": str(cluster.tpu_type),
                "cloud.google.com/gke-tpu-topology": cluster.tpu_topology,
            }
        task.set_accelerator_type(resource).set_accelerator_limit(count)
        kubernetes.add_toleration(task, key=resource, operator="Exists", effect="NoSchedule")
        for key, value in selector.items():
            kubernetes.add_node_selector(task, key, value)
