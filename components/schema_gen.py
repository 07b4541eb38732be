"""The saved schema or, until a first model is pushed, one inferred from `train`."""

from tfx.components.schema_gen import component
from tfx.types.standard_artifacts import Examples

from ..modules.registry.workspace import Workspace
from ..modules.support import files
from ..modules.validation.described import Described
from ..modules.validation.schema_file import SCHEMA, schema_text
from ..modules.validation.schemas import infer_schema
from . import artifacts
from .executor import CacheKey, Executor
from .step import Step


class SchemaExecutor(Executor):
    def cache_key(self) -> CacheKey:
        """Hashes the result, which is the same before and after it is saved."""
        if (schema := Workspace(self.config).schema()) is None:
            train = artifacts.statistics(self.inputs["statistics"].uri, "train")
            schema = infer_schema(Described(self.table(), train))
        self.text = schema_text(schema)
        return CacheKey([self.text], {"schema_sha256": files.digest(self.text)})

    def run(self) -> None:
        files.write(self.file("schema", SCHEMA), self.text)


class SchemaGen(Step, component.SchemaGen):
    EXECUTOR = SchemaExecutor
    SETTINGS = ("workspace", "schema_file")
    MORE_INPUTS = {"raw_examples": Examples}
    OWN_ARGUMENTS = ("infer_feature_shape", "exclude_splits")  # It infers no shapes, from `train`.
