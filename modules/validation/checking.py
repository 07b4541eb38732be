"""Applies the data gate to rows that are not being trained on."""

import pyarrow as pa

from ..errors import InputError, name_key
from ..parallel import Beam
from ..reading import Chunk, Column
from ..settings.config import Config
from ..store.references import Described, reference, set_pending
from ..store.workspace import Workspace
from ..tables import storage
from ..tables.canonical import replaced
from ..tables.ingest import ingest
from ..tables.profile import profile
from ..tables.table import Table
from .findings import Findings, graded
from .gate import compare, needs_accepting
from .statistics import compute_statistics


def check_files(chunks: list[Chunk], config: Config, beam: Beam) -> tuple[Table, Findings]:
    """The files are read as the training data was, unless `config` says otherwise."""
    workspace = Workspace(config)
    release, schema = workspace.releases.require_current(), workspace.schema()
    known = reference(workspace)
    if schema is None or known is None:
        raise InputError(
            f"{workspace.schema_path} is missing. `tabrail run` writes it at the next push."
        )
    trained = workspace.releases.table(release.version)
    label = trained.target.name
    inherited = {
        "label": label if name_key(label) in map(name_key, chunks[0].names) else None,
        "drop": [*config.drop, *workspace.state().dropped],
        "replace": trained.replace | config.replace,
        "input": trained.input.overlaid(config.input),
    }
    config = config.model_copy(update=inherited)
    table, parts, _ = ingest(chunks, config, workspace.contract(), beam, label_optional=True)
    data = _described(table, [part.path for part in parts], beam)
    unused = set(trained.kinds) - {
        column.name for column in workspace.releases.card(release.version).inputs
    }
    not_needed = [*config.drop, *([] if table.label else unused)]
    found = graded(
        compare(data, schema, known, config.validation, not_needed=not_needed), config.validation
    )
    if table.label and needs_accepting(found):
        set_pending(workspace, data)
    return table, found


def check_sample(
    sample: pa.RecordBatch, columns: list[Column], config: Config, beam: Beam
) -> Findings:
    """Skew of the canonical rows that a model has scored."""
    workspace = Workspace(config)
    schema, known = workspace.schema(), reference(workspace)
    if schema is None or known is None:
        return Findings(findings=[])
    old = known.table
    summaries = {
        name: item.summary() for name, item in profile(replaced(sample, old.replace)).items()
    }
    table = Table(columns=columns, summaries=summaries, input=old.input, replace=old.replace)
    storage.write(path := f"{beam.scratch}/sample", sample)
    unused = [feature.name for feature in schema.feature]
    found = compare(
        _described(table, [path], beam), schema, known, config.validation, not_needed=unused
    )
    return graded(found, config.validation)


def _described(table: Table, paths: list[str], beam: Beam) -> Described:
    return Described(table, compute_statistics({"all": paths}, table, [], beam)["all"])
