"""Where things are inside artifacts. Each reader takes the artifact's URI and needs no TFX."""

from typing import Any

from pydantic import BaseModel
from tensorflow_metadata.proto.v0 import schema_pb2

from ..modules import files
from ..modules.evaluation.result import Evaluation
from ..modules.files import Path
from ..modules.store.references import Statistics
from ..modules.store.releases import TABLE
from ..modules.store.schema_file import read_schema
from ..modules.tables.table import Table
from ..modules.validation.findings import Findings

SCHEMA = "schema.pbtxt"
FINDINGS = "findings.json"
ENCODING = "encoding.json"
PREVIEW = "augmentation_preview.json"
TRAINING = "training.json"
HYPERPARAMETERS = "best_hyperparameters.txt"
TRIALS = "tuner_results.json"
EVALUATION = "evaluation.json"
INFRA_MESSAGE = "message.txt"


class Training(BaseModel):
    history: list[dict[str, float]]
    best_epoch: int
    summary: dict[str, Any]


class Preview(BaseModel):
    """Some `train` rows before and after augmentation, and the columns that the model takes."""

    columns: list[str]
    mode: str  # "fresh", "copies" or "off".
    before: list[list[str | None]]
    after: list[list[str | None]]


def table(examples: str) -> Table:
    if not (path := Path(examples) / TABLE).exists():
        raise ValueError(f"{examples} was not written by tabrail's CsvExampleGen.")
    return files.load(path, Table)


def parquet_files(examples: str, split: str) -> list[str]:
    """With `examples_format: tfrecord`, the Parquet files are one folder down."""
    folders = [Path(examples) / inner / f"Split-{split}" for inner in ("", "parquet")]
    return sorted(
        str(path) for folder in folders if folder.exists() for path in folder.glob("*.parquet")
    )


def statistics_file(statistics: str, split: str) -> Path:
    return Path(statistics) / f"Split-{split}" / "FeatureStats.pb"


def statistics(uri: str, split: str) -> Statistics:
    return Statistics.FromString(statistics_file(uri, split).read_bytes())


def schema(uri: str) -> schema_pb2.Schema:
    return read_schema(Path(uri) / SCHEMA)


def findings(anomalies: str) -> Findings:
    return files.load(Path(anomalies) / FINDINGS, Findings)


def preview(transform_graph: str) -> Preview:
    return files.load(Path(transform_graph) / PREVIEW, Preview)


def saved_model(model: str) -> str:
    return f"{model}/Format-Serving"


def training(model_run: str) -> Training:
    return files.load(Path(model_run) / TRAINING, Training)


def evaluation(uri: str) -> Evaluation:
    return files.load(Path(uri) / EVALUATION, Evaluation)
