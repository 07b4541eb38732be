"""Which view shows which artifact in a notebook."""

from collections.abc import Callable

from markupsafe import Markup
from tensorflow_metadata.proto.v0.schema_pb2 import FeatureType
from tfx.types import Artifact, artifact_utils

from ...components import artifacts
from ...modules.dataset import storage
from ...modules.dataset.canonical import format_value
from ...modules.dataset.table import TABLE
from ...modules.support.files import Path
from ...modules.validation.schema_file import as_column
from ...modules.validation.tfdv_checks import list_domains
from .evaluation_view import render_evaluation
from .templating import render
from .views import render_rows, render_statistics, render_training, render_trials


def _render_examples(artifact: Artifact) -> Markup:
    table = artifacts.load_table(artifact.uri) if (Path(artifact.uri) / TABLE).exists() else None
    head = next(storage.read(artifacts.list_parquet_files(artifact.uri, "train")[0]))[:5]
    kinds = table.kinds if table else {}
    rows = [
        [
            cell
            if cell is None or isinstance(cell, list)
            else format_value(cell, kinds.get(name, "number"))
            for name, cell in row.items()
        ]
        for row in head.to_pylist()
    ]
    return render_rows(table) + render("examples", names=head.schema.names, rows=rows)


def _render_statistics(artifact: Artifact) -> Markup:
    splits = artifact_utils.decode_split_names(artifact.split_names)
    table = artifacts.load_table(artifact.uri) if (Path(artifact.uri) / TABLE).exists() else None
    series = {split: artifacts.load_statistics(artifact.uri, split) for split in splits}
    return render_statistics(series, table, table.left_out if table else {})


def _render_schema(artifact: Artifact) -> Markup:
    schema = artifacts.load_schema(artifact.uri)
    features = [
        (item, as_column(item).kind, FeatureType.Name(item.type)) for item in schema.feature
    ]
    return render("schema", features=features, domains=list_domains(schema))


def _render_note(text: str) -> Markup:
    return render("note", text=text)


def _render_infra(artifact: Artifact) -> Markup:
    fault = (Path(artifact.uri) / artifacts.INFRA_MESSAGE).read_text()
    return _render_note(fault or "The model loads in a fresh process, and each signature answers.")


def _render_pushed(artifact: Artifact) -> Markup:
    outcome, version = map(artifact.get_string_custom_property, ("outcome", "pushed_version"))
    words = outcome.replace("_", " ").capitalize()
    return _render_note(f"{words}: version {version}" if version else words)


VIEWS: dict[str, Callable[[Artifact], Markup]] = {
    "Examples": _render_examples,
    "ExampleStatistics": _render_statistics,
    "Schema": _render_schema,
    "ExampleAnomalies": lambda item: render(
        "findings", findings=artifacts.load_findings(item.uri).findings
    ),
    "TransformGraph": lambda item: render("augmentation", preview=artifacts.load_preview(item.uri)),
    "TunerResults": lambda item: render_trials(item.uri),
    "ModelRun": lambda item: render_training(item.uri),
    "ModelEvaluation": lambda item: render_evaluation(artifacts.load_evaluation(item.uri)),
    "ModelBlessing": lambda item: render("rules", e=artifacts.load_evaluation(item.uri)),
    "InfraBlessing": _render_infra,
    "PushedModel": _render_pushed,
}


def render_artifact(artifact: Artifact) -> str:
    try:
        content = VIEWS[artifact.type_name](artifact)
    except (FileNotFoundError, IndexError):
        content = _render_note(f"There is no view of a stock component's {artifact.type_name}.")
    return str(render("fragment", content=content))
