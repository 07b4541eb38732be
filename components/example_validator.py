"""The data gate. It always completes, so that its verdict is published."""

from typing import Any

from tfx.components.example_validator import component
from tfx.types import Artifact, artifact_utils
from tfx.types.standard_artifacts import Examples

from ..modules import files
from ..modules.settings.config import Config
from ..modules.store.references import Described, reference, set_pending
from ..modules.store.workspace import Workspace
from ..modules.tables import storage
from ..modules.tables.table import SPLITS
from ..modules.validation import learnable
from ..modules.validation.anomalies import as_anomalies
from ..modules.validation.findings import graded
from ..modules.validation.gate import compare, needs_accepting
from . import artifacts
from .executor import Executor, Inputs, Sight
from .step import Step

SAMPLE_CELLS = 400_000


def has_passed(anomalies: Artifact) -> bool:
    """Reads the verdict by split, as this component and the stock one both publish it."""
    by_split = anomalies.get_json_value_custom_property("blessed")
    return bool(by_split) and all(by_split.values())


class ValidatorExecutor(Executor):
    @classmethod
    def look(cls, inputs: Inputs, config: Config, properties: dict[str, Any]) -> Sight:
        return Sight.never_cached()  # It is quick, and what it compares with changes at each push.

    def run(self) -> None:
        examples, settings = self.inputs["raw_examples"].uri, self.config.validation
        table, schema = artifacts.table(examples), artifacts.schema(self.inputs["schema"].uri)
        workspace = Workspace(self.config)
        train, *others = (artifacts.statistics(self.inputs["statistics"].uri, s) for s in SPLITS)
        data = Described(table, train)
        findings = []
        if table.label:
            findings += [*learnable.obstacles(table, settings), *learnable.totals(table)]
        if all(table.rows.values()):
            known = reference(workspace)
            findings += compare(
                data, schema, known, settings, other_splits=others, not_needed=self.config.drop
            )
        if table.label and not graded(findings, settings).blocking:
            most = min(max(SAMPLE_CELLS // len(table.columns), 2000), 10_000)
            sample = storage.sample(
                artifacts.parquet_files(examples, "train"), table.rows["train"], most
            )
            findings += [*learnable.leaks(table, sample, settings), *learnable.typos(table)]
        found = graded(findings, settings)

        files.save(self.file("anomalies", artifacts.FINDINGS), found)
        anomalies = as_anomalies(found.findings, schema).SerializeToString()
        for split in SPLITS:  # The verdict is about the data as a whole.
            files.write(self.file("anomalies", f"Split-{split}/SchemaDiff.pb"), anomalies)
        output = self.outputs["anomalies"]
        output.split_names = artifact_utils.encode_split_names(list(SPLITS))
        output.set_json_value_custom_property(
            "blessed", dict.fromkeys(SPLITS, int(not found.blocking))
        )
        output.set_int_custom_property("stopped", len(found.blocking))
        set_pending(workspace, data if needs_accepting(found) else None)


class ExampleValidator(Step, component.ExampleValidator):
    EXECUTOR = ValidatorExecutor
    SETTINGS = ("validation", "drop", "workspace", "schema_file")
    MORE_INPUTS = {"raw_examples": Examples}
