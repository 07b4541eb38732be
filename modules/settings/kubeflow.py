"""Running on Kubeflow Pipelines."""

from typing import Annotated

from pydantic import Field

from .base import Settings

Quantity = Annotated[str, Field(pattern=r"^\d+(\.\d+)?(m|[KMGT]i?)?$")]
Name = Annotated[str, Field(pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$", max_length=63)]


class KubeflowSettings(Settings):
    """The cluster. The accelerator itself is chosen under `training`."""

    image: str | None = None
    """The image of every step, built from the Dockerfile's `cpu` target."""
    accelerator_image: str | None = None
    """The image of the Trainer and Tuner on a GPU or TPU. `image`, if left out."""
    image_pull_secrets: list[Name] = []
    """Secrets for a private registry."""
    cpu: Quantity = "2"
    """Cores requested for each step."""
    memory: Quantity = "8Gi"
    """Memory requested for each step, and its limit."""
    retries: Annotated[int, Field(ge=0, le=10)] = 1
    """How often a failed step is tried again."""
    volume_claim: Name = "tabrail"
    """The ReadWriteMany claim that steps share. Mounted if a path lies under `mount_path`."""
    mount_path: Annotated[str, Field(pattern=r"^/.")] = "/mnt/tabrail"
    """Where that volume appears in each step."""
    password_secret: Name | None = "tabrail-metadata"
    """The secret whose `password` key opens the metadata database."""
    secrets: dict[Name, dict[str, str]] = {}
    """More secrets: for each, its keys and the environment variables that they become."""
    secret_mounts: dict[Name, str] = {}
    """Secrets to mount as files, such as cloud credentials, each with its folder."""
    env: dict[str, str] = {}
    """Environment variables for every step, such as `AWS_ENDPOINT_URL`."""
    accelerator_selector: dict[str, str] = {}
    """Node labels for the steps that use a GPU or TPU."""
    tpu_type: str | None = None
    """GKE's name for the TPU, such as `tpu-v5-lite-podslice`."""
    tpu_topology: Annotated[str, Field(pattern=r"^\d+(x\d+){1,2}$")] = "1x1"
    """A single-host slice, such as `2x2`."""
    host: str | None = None
    """The Kubeflow Pipelines endpoint, for `submit`."""
    namespace: Name | None = None
    """The profile to run in, on a multi-user cluster."""
    service_account: Name | None = None
    """The account that the run's pods use."""
    name: Name = "tabrail"
    """The name of the pipeline and of its experiment."""
