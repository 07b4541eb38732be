"""Where things are inside artifacts. Each reader takes the artifact's URI and needs no TFX."""

from typing import Any

from pydantic import BaseModel
from tensorflow_metadata.proto.v0 import schema_pb2

from ..modules.dataset.file_sample import FILE_SAMPLE
from ..modules.dataset.table import FINGERPRINTS, TABLE, Table
from ..modules.evaluation.result import EVALUATION, Evaluation
from ..modules.model.card import JUDGED, SAVED_MODEL
from ..modules.registry.releases import Release
from ..modules.support import files
from ..modules.support.files import Path
from ..modules.validation.described import STATISTICS, Statistics
from ..modules.validation.findings import FINDINGS, Findings
from ..modules.validation.schema_file import SCHEMA, read_schema

SAMPLE = "sample.parquet"
ENCODING = "encoding.json"
PREVIEW = "augmentation_preview.json"
HELD_OUT = "held_out.parquet"
TRAINING = "training.json"
HYPERPARAMETERS = "best_hyperparameters.txt"
TRIALS = "tuner_results.json"
INFRA_MESSAGE = "message.txt"
DESCRIPTION = (TABLE, SAMPLE, FILE_SAMPLE, FINGERPRINTS)
"""What CsvExampleGen has found out about the data. Each step hands it on, up to the model."""
VERDICT = (STATISTICS, SCHEMA, FINDINGS)
"""What ExampleValidator checked the data with, and its findings. They are handed on too."""


class Training(BaseModel):
    history: list[dict[str, float]]
    best_epoch: int
    summary: dict[str, Any]
    members: list[dict[str, Any]] = []


class Preview(BaseModel):
    """Some `train` rows before and after augmentation, and the columns that the model takes."""

    columns: list[str]
    mode: str  # "fresh", "copies" or "off".
    before: list[list[str | None]]
    after: list[list[str | None]]
    notes: list[str] = []  # On what the features leave out.


def load_table(examples: str) -> Table:
    if not (path := Path(examples) / TABLE).exists():
        raise ValueError(f"{examples} was not written by tabrail's CsvExampleGen.")
    return Table.load(path)


def list_parquet_files(examples: str, split: str) -> list[str]:
    """Lists a split's Parquet files. Beside tf.Example files, they are one folder down."""
    folders = [Path(examples) / inner / f"Split-{split}" for inner in ("", "parquet")]
    return sorted(
        str(path) for folder in folders if folder.exists() for path in folder.glob("*.parquet")
    )


def locate_statistics(statistics: str, split: str) -> Path:
    return Path(statistics) / f"Split-{split}" / "FeatureStats.pb"


def load_statistics(uri: str, split: str) -> Statistics:
    return Statistics.FromString(locate_statistics(uri, split).read_bytes())


def load_schema(uri: str) -> schema_pb2.Schema:
    return read_schema(Path(uri) / SCHEMA)


def load_findings(anomalies: str) -> Findings:
    return files.load(Path(anomalies) / FINDINGS, Findings)


def load_preview(transform_graph: str) -> Preview:
    return files.load(Path(transform_graph) / PREVIEW, Preview)


def locate_saved_model(model: str) -> str:
    return f"{model}/{SAVED_MODEL}"


def find_judged_model(model: str) -> str | None:
    """Returns the folder of the model before it learned `test`, if the artifact has one."""
    return f"{model}/{JUDGED}" if (Path(model) / JUDGED / SAVED_MODEL).exists() else None


def load_training(model_run: str) -> Training:
    return files.load(Path(model_run) / TRAINING, Training)


def load_evaluation(uri: str) -> Evaluation:
    return files.load(Path(uri) / EVALUATION, Evaluation)


def find_released_model(store: Any, release: Release) -> Any:
    """A release's model in ML Metadata, or None if it was recorded in another store."""
    found = store.get_artifacts_by_id([release.model_id])
    return next(
        (a for a in found if a.uri.split("/")[-3:] == release.model_uri.split("/")[-3:]), None
    )
