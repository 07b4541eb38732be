"""Changes to a workspace between runs: rollback, accepting data, and pruning."""

import difflib

from ml_metadata.proto import Artifact, Event, Execution, ExecutionType

from ..modules.errors import InputError
from ..modules.files import Path
from ..modules.settings.config import Config
from ..modules.store.references import accepted_folder, pending, reference, set_pending
from ..modules.store.schema_file import schema_text, write_schema
from ..modules.store.workspace import Workspace
from .history import run_ids
from .metadata import open_store
from .provenance import ancestors
from .record import Run


def roll_back(config: Config, version: int | None) -> tuple[int, list[int]]:
    """Returns the version now in service, and those that were withdrawn."""
    workspace = Workspace(config)
    workspace.require()
    store, releases = open_store(config), workspace.releases
    with workspace.lock("push"):
        version, withdrawn = releases.roll_back(version)
    kind = store.put_execution_type(ExecutionType(name="tabrail.Rollback"))
    execution = Execution(type_id=kind, last_known_state=Execution.COMPLETE)
    execution.custom_properties["restored_version"].int_value = version
    execution.custom_properties["withdrawn_versions"].string_value = str(withdrawn)
    (execution_id,) = store.put_executions([execution])
    for number in version, *withdrawn:
        path = {
            "steps": [{"key": "restored" if number == version else "withdrawn"}, {"index": number}]
        }
        for model in store.get_artifacts_by_uri(releases.release(number).model_uri)[-1:]:
            store.put_events(
                [
                    Event(
                        type=Event.INPUT, execution_id=execution_id, artifact_id=model.id, path=path
                    )
                ]
            )
    return version, withdrawn


def accept(config: Config) -> list[str]:
    """Adopts the last refused data. Returns what was found in it, and the schema's difference."""
    workspace = Workspace(config)
    workspace.require()
    with workspace.lock():
        data, schema = pending(workspace), workspace.schema()
        if data is None or schema is None:
            raise InputError(
                "There is nothing to accept: the last data needs no change to the schema."
            )
        from ..modules.validation.findings import graded
        from ..modules.validation.gate import compare
        from ..modules.validation.schemas import amended

        settings, label = config.validation, data.table.target
        found = graded(
            compare(
                data, schema, reference(workspace), settings, not_needed=workspace.state().dropped
            ),
            settings,
        )
        new = amended(schema, data)
        write_schema(workspace.schema_path, new)
        about_label = {finding.check for finding in found.blocking if finding.column == label.name}
        if (label.strays and "new_class" in about_label) or (
            label.task == "regression" and "changed_type" in about_label
        ):
            workspace.forget_task()
        data.as_normal().save(accepted_folder(workspace))
        set_pending(workspace, None)
    before, now = (schema_text(item).splitlines() for item in (schema, new))
    accepted = [f"Accepted: {finding.summary}" for finding in found.findings]
    return [
        *accepted,
        *difflib.unified_diff(before, now, "schema before", "schema now", lineterm=""),
    ]


def prune(config: Config, keep: int) -> int:
    """Deletes the files of all but the last `keep` runs and versions. Returns the folders deleted.

    What the served model was made from is kept, and so is every record in ML Metadata.
    """
    workspace = Workspace(config)
    workspace.require()
    with workspace.lock():
        store, releases = open_store(config), workspace.releases
        runs = [Run(config, run_id, store) for run_id in run_ids(store, config)]
        recent = [*runs[-keep:], *(run for run in runs if run.status == "running")]
        needed = {
            item.uri
            for run in recent
            for step in run.steps.values()
            for item in step.outputs.values()
        }
        under_way = {
            str(step.execution.id)
            for run in recent
            for step in run.steps.values()
            if step.state == "running"
        }
        if current := releases.current():
            pushing = [run for run in runs if run.run_id == current.run_id]
            needed |= {
                item.uri
                for run in pushing
                for step in run.steps.values()
                for item in step.outputs.values()
            }
            for model in store.get_artifacts_by_uri(current.model_uri):
                needed |= {item.uri for item in ancestors(store, model)}
        folders = [
            path
            for path in workspace.artifacts.glob("*/*/*")
            if path.name.isdecimal() and str(path) not in needed and path.name not in under_way
        ]
        for folder in folders:
            for artifact in store.get_artifacts_by_uri(str(folder)):
                artifact.state = Artifact.DELETED
                store.put_artifacts([artifact])
        folders += [releases.model(version) for version in releases.versions()[:-keep]]
        for folder in folders:
            (Path(folder) / "saved_model.pb").unlink(missing_ok=True)
            folder.rmtree()
    return len(folders)
