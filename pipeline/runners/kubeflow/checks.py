"""Refuses settings that cannot work on a cluster."""

import math
import posixpath

from ....modules.errors import InputError
from ....modules.settings.config import PATHS, Config

MOST_CHIPS_ON_A_HOST = {2: 8, 3: 4}  # By the dimensions of the topology.


def is_on_volume(path: str | None, config: Config) -> bool:
    mount = posixpath.normpath(config.kubeflow.mount_path)
    return bool(path) and f"{posixpath.normpath(path or '')}/".startswith(f"{mount}/")


def count_tpu_chips(config: Config) -> int:
    return math.prod(map(int, config.kubeflow.tpu_topology.split("x")))


def require_cluster_ready(config: Config) -> None:
    cluster, faults = config.kubeflow, []
    if config.metadata is None:
        faults.append("metadata: pods cannot share SQLite. Give a mysql:// or postgresql:// URL.")
    if cluster.image is None:
        faults.append("kubeflow.image: name the image that you built from the Dockerfile.")
    for key in PATHS:
        path = getattr(config, key)
        if path and not path.startswith(("s3://", "gs://")) and not is_on_volume(path, config):
            faults.append(
                f"{key}: pods cannot see {path}. Use s3://, gs:// or {cluster.mount_path}."
            )
    if config.training.accelerator == "tpu":
        chips = count_tpu_chips(config)
        if cluster.tpu_type is None:
            faults.append("kubeflow.tpu_type: name the TPU, such as tpu-v5-lite-podslice.")
        if chips > MOST_CHIPS_ON_A_HOST[cluster.tpu_topology.count("x") + 1]:
            faults.append(
                "kubeflow.tpu_topology: a step is one pod, so the slice must fit one host."
            )
        if config.training.devices not in (None, chips):
            faults.append(
                f"training.devices: kubeflow.tpu_topology {cluster.tpu_topology} has {chips}."
            )
    if faults:
        raise InputError("\n".join(faults))
