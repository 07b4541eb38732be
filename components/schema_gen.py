"""The saved schema or, until a first model is pushed, one inferred from `train`."""

from typing import Any

from tfx.components.schema_gen import component
from tfx.types.standard_artifacts import Examples

from ..modules import files
from ..modules.settings.config import Config
from ..modules.store.references import Described
from ..modules.store.schema_file import schema_text
from ..modules.store.workspace import Workspace
from ..modules.validation.schemas import infer_schema
from . import artifacts
from .executor import Executor, Inputs, Sight
from .step import Step


def _schema(examples: str, statistics: str, config: Config) -> str:
    saved = Workspace(config).schema()
    data = Described(artifacts.table(examples), artifacts.statistics(statistics, "train"))
    return schema_text(infer_schema(data) if saved is None else saved)


class SchemaExecutor(Executor):
    @classmethod
    def look(cls, inputs: Inputs, config: Config, properties: dict[str, Any]) -> Sight:
        """Hashes the result, which is the same before and after it is saved."""
        text = _schema(inputs["raw_examples"][0].uri, inputs["statistics"][0].uri, config)
        return Sight({"schema_sha256": files.digest(text)})

    def run(self) -> None:
        text = _schema(self.inputs["raw_examples"].uri, self.inputs["statistics"].uri, self.config)
        files.write(self.file("schema", artifacts.SCHEMA), text)


class SchemaGen(Step, component.SchemaGen):
    EXECUTOR = SchemaExecutor
    SETTINGS = ("workspace", "schema_file")
    MORE_INPUTS = {"raw_examples": Examples}
