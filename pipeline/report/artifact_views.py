"""Which view shows which artifact in a notebook."""

from collections.abc import Callable

from markupsafe import Markup
from tensorflow_metadata.proto.v0.schema_pb2 import FeatureType
from tfx.types import Artifact, artifact_utils

from ...components import artifacts
from ...modules.dataset import storage
from ...modules.dataset.canonical import shown
from ...modules.dataset.table import TABLE
from ...modules.support.files import Path
from ...modules.validation.anomalies import domains
from ...modules.validation.schema_file import column_of
from .evaluation_view import evaluation_view
from .templating import render
from .views import rows_view, statistics_view, training_view, trials_view


def _examples(artifact: Artifact) -> Markup:
    table = artifacts.table(artifact.uri) if (Path(artifact.uri) / TABLE).exists() else None
    head = next(storage.read(artifacts.parquet_files(artifact.uri, "train")[0]))[:5]
    kinds = table.kinds if table else {}
    rows = [
        [
            cell
            if cell is None or isinstance(cell, list)
            else shown(cell, kinds.get(name, "number"))
            for name, cell in row.items()
        ]
        for row in head.to_pylist()
    ]
    return rows_view(table) + render("examples", names=head.schema.names, rows=rows)


def _statistics(artifact: Artifact) -> Markup:
    splits = artifact_utils.decode_split_names(artifact.split_names)
    table = artifacts.table(artifact.uri) if (Path(artifact.uri) / TABLE).exists() else None
    series = {split: artifacts.statistics(artifact.uri, split) for split in splits}
    return statistics_view(series, table, table.left_out if table else {})


def _schema(artifact: Artifact) -> Markup:
    schema = artifacts.schema(artifact.uri)
    features = [
        (item, column_of(item).kind, FeatureType.Name(item.type)) for item in schema.feature
    ]
    return render("schema", features=features, domains=domains(schema))


def _note(text: str) -> Markup:
    return render("note", text=text)


def _infra(artifact: Artifact) -> Markup:
    fault = (Path(artifact.uri) / artifacts.INFRA_MESSAGE).read_text()
    return _note(fault or "The model loads in a fresh process, and each signature answers.")


def _pushed(artifact: Artifact) -> Markup:
    outcome, version = map(artifact.get_string_custom_property, ("outcome", "pushed_version"))
    words = outcome.replace("_", " ").capitalize()
    return _note(f"{words}: version {version}" if version else words)


VIEWS: dict[str, Callable[[Artifact], Markup]] = {
    "Examples": _examples,
    "ExampleStatistics": _statistics,
    "Schema": _schema,
    "ExampleAnomalies": lambda item: render(
        "findings", findings=artifacts.findings(item.uri).findings
    ),
    "TransformGraph": lambda item: render("augmentation", preview=artifacts.preview(item.uri)),
    "TunerResults": lambda item: trials_view(item.uri),
    "ModelRun": lambda item: training_view(item.uri),
    "ModelEvaluation": lambda item: evaluation_view(artifacts.evaluation(item.uri)),
    "ModelBlessing": lambda item: render("rules", e=artifacts.evaluation(item.uri)),
    "InfraBlessing": _infra,
    "PushedModel": _pushed,
}


def artifact_fragment(artifact: Artifact) -> str:
    try:
        content = VIEWS[artifact.type_name](artifact)
    except (FileNotFoundError, IndexError):
        content = _note(f"There is no view of a stock component's {artifact.type_name}.")
    return str(render("fragment", content=content))
