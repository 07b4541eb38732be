"""The data gate. It always completes, so that its verdict is published."""

import json

from tfx.components.example_validator import component
from tfx.types import Artifact, artifact_utils
from tfx.types.standard_artifacts import Examples

from ..modules.dataset import storage
from ..modules.dataset.file_sample import FILE_SAMPLE, load_sample
from ..modules.dataset.table import SPLITS
from ..modules.errors import DataRefused, InputError
from ..modules.registry.checking import with_collapse
from ..modules.support import files
from ..modules.validation.described import STATISTICS, Described
from ..modules.validation.gate import check_training_data
from ..modules.validation.schema_file import SCHEMA
from ..modules.validation.tfdv_checks import as_anomalies
from . import artifacts
from .executor import CacheKey, Executor
from .step import Step
from .workspace_reader import WorkspaceSnapshot


def has_passed(anomalies: Artifact) -> bool:
    """Reads the verdict by split, as this component and the stock one both publish it."""
    by_split = anomalies.get_json_value_custom_property("blessed")
    return bool(by_split) and all(by_split.values())


def require_passed(anomalies: Artifact | None) -> None:
    """The precondition of the steps that learn from the data."""
    if anomalies and not has_passed(anomalies):
        ours = (files.Path(anomalies.uri) / artifacts.FINDINGS).exists()
        reasons = (
            [f.message for f in artifacts.load_findings(anomalies.uri).blocking] if ours else []
        )
        title = "The data did not pass validation. Nothing was trained or pushed."
        raise DataRefused("\n".join([title, *reasons]))


class ValidatorExecutor(Executor):
    DESCRIBED_BY = "statistics"

    def cache_key(self) -> CacheKey:
        return CacheKey.never_cached()  # It is quick, and it leaves refused data to be accepted.

    def run(self) -> None:
        statistics, schema = (
            self.inputs["statistics"],
            artifacts.load_schema(self.inputs["schema"].uri),
        )
        skipped = ["train", *(json.loads(self.properties.get("exclude_splits") or "[]") or [])]
        splits = artifact_utils.decode_split_names(statistics.split_names)
        others = [artifacts.load_statistics(statistics.uri, s) for s in splits if s not in skipped]
        train, reference = (
            artifacts.load_statistics(statistics.uri, "train"),
            self.snapshot.reference(),
        )
        data = Described(self.table(), train, load_sample(self.description / FILE_SAMPLE))
        if self.config.decision and (task := data.table.target.task) != "binary":
            raise InputError(f"`decision` has no effect, since the task is {task}.")
        sample = self.description / artifacts.SAMPLE
        rows = storage.load([str(sample)]) if sample.exists() else None
        served = self.snapshot.served_data() if self.snapshot.accepted else reference
        found = check_training_data(data, others, rows, schema, reference, served, self.config)
        found = with_collapse(found, data, served, self.snapshot, self.config)
        found = found.within(data.table.folder)

        self.hand_on("anomalies")
        files.copy(files.Path(self.inputs["schema"].uri) / SCHEMA, self.file("anomalies", SCHEMA))
        files.write(self.file("anomalies", STATISTICS), data.statistics.SerializeToString())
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
        self.snapshot.set_pending(data if found.can_be_accepted else None, found)


class ExampleValidator(Step, component.ExampleValidator):
    EXECUTOR = ValidatorExecutor
    SETTINGS = ("validation", "decision", "drop", "weight", "protected", "workspace", "schema_file")
    MORE_INPUTS = {"raw_examples": Examples, "snapshot": WorkspaceSnapshot}
    OWN_ARGUMENTS = ("exclude_splits",)
