"""Turns the workspace's state into an artifact, which the other steps take as an input."""

from typing import Any

from tfx.types import Artifact, Channel, ComponentSpec
from tfx.types.component_spec import ChannelParameter

from ..modules.registry.snapshot import SNAPSHOT
from ..modules.support import files
from .executor import CacheKey, Executor
from .step import OwnComponent, Step


class WorkspaceSnapshot(Artifact):
    TYPE_NAME = "WorkspaceSnapshot"


class ReaderExecutor(Executor):
    def cache_key(self) -> CacheKey:
        return CacheKey([self.snapshot.model_dump_json()])

    def run(self) -> None:
        files.save(self.file("snapshot", SNAPSHOT), self.snapshot)
        version = max(self.snapshot.versions, default=0)
        self.outputs["snapshot"].set_int_custom_property("served_version", version)


class WorkspaceReaderSpec(ComponentSpec):
    PARAMETERS: dict[str, Any] = {}
    INPUTS: dict[str, Any] = {}
    OUTPUTS = {"snapshot": ChannelParameter(type=WorkspaceSnapshot)}


class _Component(OwnComponent):
    SPEC_CLASS = WorkspaceReaderSpec

    def __init__(self) -> None:
        super().__init__(WorkspaceReaderSpec(snapshot=Channel(type=WorkspaceSnapshot)))


class WorkspaceReader(Step, _Component):
    """Records the schema, the contract, the versions in service and any accepted data."""

    EXECUTOR = ReaderExecutor
    SETTINGS = ("workspace", "schema_file", "label", "task")
