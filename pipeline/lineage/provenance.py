"""Walks ML Metadata back from a served version, and forward from a file."""

import json
import os
from collections.abc import Iterator
from typing import Any

from ml_metadata import MetadataStore
from ml_metadata.proto import Artifact, Event, Execution

from ...components.artifacts import find_released_model
from ...modules.dataset.sources import hash_file
from ...modules.errors import InputError
from ...modules.registry.workspace import Workspace
from ...modules.settings.config import Config
from ...modules.support.files import Path
from ..preflight import complete_config
from .record import RunRecord
from .store import (
    collect_results,
    find_linked_artifacts,
    find_linked_executions,
    find_step_name,
    get_property,
    is_own,
    open_store,
)

Node = dict[str, Any]
LATER_EVALUATION = "tabrail.LaterEvaluation"


def lineage(config: Config, version: int | None = None, *, file: str | None = None) -> Node:
    """Traces a version back to its files, or a file forward to its models.

    Args:
        config: The settings that name the workspace.
        version: The version to trace back. By default it is the one in service.
        file: A file to trace forward, in place of a version.

    Returns:
        The tree of steps that `tabrail lineage --json` prints.

    Raises:
        InputError: There is no such version, or no run has read the file.

    Example:
        >>> tree = tabrail.pipeline.lineage(tabrail.Config(workspace="workspace"))
        >>> tree["version"], tree["steps"][0]["step"]
        (1, 'Pusher')
    """
    config = complete_config(config)
    workspace = Workspace(config)
    workspace.require()
    store, releases = open_store(config), workspace.releases
    states = releases.states()

    def describe(number: int) -> Node:
        state = states.get(number, "replaced")
        return {"version": number, "state": state, "run_id": releases.release(number).run_id}

    if file is not None:
        digest = hash_file(file) if Path(file).is_file() else None
        models = [
            describe(number)
            for number in releases.recorded()
            if any(
                source.sha256 == digest if digest else source.path == os.path.abspath(file)
                for source in releases.table(number).sources
            )
        ]
        readers = [e for e in _list_readers(store) if _reads(e, digest or os.path.abspath(file))]
        if not readers and not models:
            raise InputError(f"No run in {workspace.root} has read {file} as it is now.")
        return {
            "file": file,
            "sha256": digest,
            "models": models,
            "steps": [_trace_onward(store, e, set()) for e in readers],
        }

    version = version or releases.require_current().version
    if version not in releases.recorded():
        raise InputError(f"There is no version {version}. Choose from {releases.recorded()}.")
    if not (model := find_released_model(store, releases.release(version))):
        raise InputError(f"Version {version} was recorded in another metadata store.")
    pushes = [
        e
        for e in find_linked_executions(store, model.id, Event.INPUT)
        if _find_pushed_version(store, e) == str(version)
    ]
    seen: set[int] = set()
    steps = [
        _trace_backward(
            store, (pushes or find_linked_executions(store, model.id, Event.OUTPUT))[0], seen
        )
    ]
    for step in RunRecord(config, releases.release(version).run_id, store).steps.values():
        if not is_own(step.execution):  # A user's component need not lead to the push.
            made = [
                find_linked_executions(store, item.id, Event.OUTPUT)[0]
                for item in step.outputs.values()
            ]
            steps += [
                _describe_execution(store, e) | {"steps": []}
                for e in [*made, step.execution][:1]
                if e.id not in seen
            ]
    sources = [source.model_dump() for source in releases.table(version).sources]
    later = [
        {key: get_property(e, key) for key in ("status", "rows", "report")}
        | {"metrics": json.loads(str(get_property(e, "metrics")))}
        | json.loads(str(get_property(e, "sources")))
        for e in find_linked_executions(store, model.id, Event.INPUT)
        if find_step_name(store, e) == LATER_EVALUATION.rpartition(".")[2]
    ]
    found = describe(version) | {"files": sources, "steps": steps}
    return found | {"evaluations": later} if later else found


def walk_ancestors(store: MetadataStore, artifact: Artifact) -> Iterator[Artifact]:
    """The artifact and those that it was made from."""
    waiting, seen = [artifact], {artifact.id}
    for item in waiting:
        yield item
        for maker in find_linked_executions(store, item.id, Event.OUTPUT)[:1]:
            inputs = find_linked_artifacts(store, [maker.id], Event.INPUT)[maker.id].values()
            waiting += [other for other in inputs if other.id not in seen]
            seen.update(other.id for other in inputs)


def _find_pushed_version(store: MetadataStore, execution: Execution) -> Any:
    output = find_linked_artifacts(store, [execution.id], Event.OUTPUT)[execution.id].get(
        "pushed_model"
    )
    made = output and (get_property(output, "pushed") or get_property(output, "outcome") == "held")
    return made and get_property(output, "pushed_version")


def _list_readers(store: MetadataStore) -> list[Execution]:
    found = store.get_executions_by_type("tabrail.components.example_gen.CsvExampleGen")
    return [execution for execution in found if execution.last_known_state == Execution.COMPLETE]


def _reads(execution: Execution, wanted: str) -> bool:
    sources = json.loads(str(get_property(execution, "sources") or "{}")).get("files", [])
    return any(wanted in source.values() for source in sources)


def _describe_execution(store: MetadataStore, execution: Execution) -> Node:
    outputs = find_linked_artifacts(store, [execution.id], Event.OUTPUT)[execution.id]
    node: Node = {
        "step": find_step_name(store, execution),
        "execution": execution.id,
        "code": get_property(execution, "code"),
        "config": json.loads(str(get_property(execution, "settings") or "{}")),
        "outputs": {key: artifact.uri for key, artifact in sorted(outputs.items())},
    }
    if not is_own(execution):
        node["results"] = collect_results(outputs)
    if sources := get_property(execution, "sources"):
        node["files"] = json.loads(str(sources))["files"]
    if schema := get_property(execution, "schema_sha256"):
        node["schema_sha256"] = schema
    if (graph := outputs.get("transform_graph")) and (used := get_property(graph, "augmentation")):
        node["augmentation"] = json.loads(str(used))
    if version := _find_pushed_version(store, execution):
        node["version"] = int(version)
    return node


def _trace_backward(store: MetadataStore, execution: Execution, seen: set[int]) -> Node:
    """Each step is shown once, under the last step that used it."""
    seen.add(execution.id)
    node, inputs = (
        _describe_execution(store, execution),
        find_linked_artifacts(store, [execution.id], Event.INPUT)[execution.id],
    )
    if baseline := inputs.pop("baseline_model", None):
        node["baseline_model"] = baseline.uri
    makers = [
        maker
        for item in inputs.values()
        for maker in find_linked_executions(store, item.id, Event.OUTPUT)[:1]
    ]
    latest_first = sorted(makers, key=lambda maker: -maker.id)
    return node | {
        "steps": [
            _trace_backward(store, maker, seen) for maker in latest_first if maker.id not in seen
        ]
    }


def _trace_onward(store: MetadataStore, execution: Execution, seen: set[int]) -> Node:
    seen.add(execution.id)
    outputs = find_linked_artifacts(store, [execution.id], Event.OUTPUT)[execution.id].values()
    users = {
        user.id: user
        for item in outputs
        for user in find_linked_executions(store, item.id, Event.INPUT)
    }
    inputs, ours = find_linked_artifacts(store, users, Event.INPUT), {item.id for item in outputs}
    steps = [
        _trace_onward(store, users[key], seen)
        for key in sorted(users)
        if key not in seen
        and any(a.id in ours for name, a in inputs[key].items() if name != "baseline_model")
    ]
    return _describe_execution(store, execution) | {"steps": steps}
