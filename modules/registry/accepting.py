"""Keeps refused data with what was found in it, and accepts exactly that."""

import difflib

from ..errors import InputError
from ..settings.config import Config
from ..support import files
from ..validation.described import Described
from ..validation.findings import FINDINGS, Findings, load_findings
from ..validation.leaks import ACCEPTED_TAG
from ..validation.schema_file import format_schema, write_schema
from ..validation.schema_inference import amend_schema, infer_schema
from .snapshot import Snapshot
from .workspace import Workspace


def accept(config: Config) -> list[str]:
    """Adopts the last refused data. Returns what was found in it, and the schema's difference."""
    workspace = Workspace(config)
    with workspace.lock():
        snapshot = Snapshot.take(config)
        data, found = Described.load(workspace.pending), load_findings(workspace.pending)
        if data is None:
            raise InputError(
                "There is nothing to accept: the last data needs no change to the schema."
            )
        label, schema = data.table.target, snapshot.parse_schema() or infer_schema(data)
        new = amend_schema(schema, data)
        leaks = {finding.column for finding in found.blocking if finding.check == "label_leak"}
        for feature in (feature for feature in new.feature if feature.name in leaks):
            feature.annotation.tag.append(ACCEPTED_TAG)
        write_schema(workspace.schema_path, new)
        about_label = {finding.check for finding in found.blocking if finding.column == label.name}
        if (label.strays and "new_class" in about_label) or (
            label.task == "regression" and "changed_type" in about_label
        ):
            workspace.forget_task()
        folder, so_far = workspace.accepted_folder(), snapshot.accepted_findings().findings
        files.save(folder / FINDINGS, Findings(findings=[*so_far, *found.findings]))
        data.as_normal().save(folder)
        snapshot.set_pending(None)
    before, now = (format_schema(item).splitlines() for item in (schema, new))
    return [
        *(f"Accepted: {finding.summary}" for finding in found.findings),
        *difflib.unified_diff(before, now, "schema before", "schema now", lineterm=""),
    ]
