"""The saved schema or, until a first model is pushed, one inferred from `train`."""

from functools import cached_property

from tfx.components.schema_gen import component
from tfx.types.standard_artifacts import Examples

from ..modules.support import files
from ..modules.validation.described import Described
from ..modules.validation.schema_file import SCHEMA, format_schema
from ..modules.validation.schema_inference import infer_schema
from . import artifacts
from .executor import CacheKey, Executor
from .step import Step
from .workspace_reader import WorkspaceSnapshot


class SchemaExecutor(Executor):
    DESCRIBED_BY = "statistics"

    @cached_property
    def text(self) -> str:
        if (saved := self.snapshot.schema_text) is not None:
            return saved
        train = artifacts.load_statistics(self.inputs["statistics"].uri, "train")
        return format_schema(infer_schema(Described(self.table(), train)))

    def cache_key(self) -> CacheKey:
        """Hashes the result, which is the same before and after it is saved."""
        return CacheKey([self.text], {"schema_sha256": files.digest(self.text)})

    def run(self) -> None:
        files.write(self.file("schema", SCHEMA), self.text)


class SchemaGen(Step, component.SchemaGen):
    EXECUTOR = SchemaExecutor
    SETTINGS = ("workspace", "schema_file")
    MORE_INPUTS = {"raw_examples": Examples, "snapshot": WorkspaceSnapshot}
    OWN_ARGUMENTS = ("infer_feature_shape", "exclude_splits")  # It infers no shapes, from `train`.
