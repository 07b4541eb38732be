"""Commands about the released models."""

import os
import sys
from typing import Annotated

import typer

from ...modules.errors import InputError
from . import text
from .options import ConfigFile, Data, Json, Settings, Workspace, app, existing, show


@app.command()
def predict(
    data: Data,
    output: Annotated[str, typer.Option(help="A .csv, .csv.gz or .parquet file.", metavar="FILE")],
    config: ConfigFile = None,
    settings: Settings = None,
    workspace: Workspace = None,
) -> None:
    """Score files with the model in service."""
    from ...modules.registry.workspace import Workspace
    from ...modules.support.logs import quiet
    from ..api import scratch_beam

    given = existing(config, workspace, settings)
    releases = Workspace(given).releases
    version = releases.require_current().version
    chunks = releases.card(version).chunks(data, given.input)
    inputs = {os.path.realpath(piece.path) for chunk in chunks for piece in chunk.pieces}
    if os.path.isdir(output) or os.path.realpath(output) in inputs:
        raise InputError(
            f"--output {output} is a folder or one of the input files. Name a new file."
        )
    with quiet(), scratch_beam(given) as beam:
        from ...modules.serving.batch import predict_files

        rows, skew = predict_files(chunks, str(releases.model(version)), output, given, beam)
    for finding in skew.findings:
        kind = "Error" if finding in skew.misleading else "Warning"
        print(f"{kind}, skew: {finding.summary}", file=sys.stderr)
    print(f"Wrote {rows:,} predictions of version {version} to {output}.")
    raise typer.Exit(3 if skew.misleading else 0)


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8501,
    host: Annotated[
        str, typer.Option(help="There is no login, so widen it with care.")
    ] = "127.0.0.1",
    config: ConfigFile = None,
    workspace: Workspace = None,
) -> None:
    """Serve the model over TensorFlow Serving's REST API, following pushes and rollbacks."""
    from ...modules.registry.workspace import Workspace
    from ...modules.support.logs import quiet

    found = Workspace(existing(config, workspace))
    found.releases.require_current()
    with quiet(found.root / "serve.log" if os.access(str(found.root), os.W_OK) else os.devnull):
        from ...modules.serving.server import serve_forever

        serve_forever(found.releases, host, port)


@app.command()
def rollback(
    version: Annotated[int | None, typer.Argument(hidden=True)] = None,
    to: Annotated[
        int | None, typer.Option(help="Default: the version before.", metavar="VERSION")
    ] = None,
    config: ConfigFile = None,
    workspace: Workspace = None,
) -> None:
    """Put an earlier or a withdrawn version back in service."""
    from ..lineage.upkeep import roll_back

    served, withdrawn = roll_back(existing(config, workspace), to if version is None else version)
    print(
        f"Version {served} is in service."
        + f" Withdrawn: {', '.join(map(str, withdrawn))}." * bool(withdrawn)
    )


@app.command()
def lineage(
    subject: Annotated[
        str | None,
        typer.Argument(help="Default: the version in service.", metavar="[VERSION|FILE]"),
    ] = None,
    config: ConfigFile = None,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Trace a version back to its files, or a file forward to its models."""
    from ..lineage import provenance

    given = existing(config, workspace)
    if subject and not subject.isdecimal():
        found = provenance.lineage(given, file=subject)
        title = f"{subject} sha256 {found['sha256']}"
    else:
        found = provenance.lineage(given, int(subject) if subject else None)
        title = f"version {found['version']}, {found['state']}, from run {found['run_id']}"
    show(as_json, found, [title, *text.tree(found)])


@app.command()
def prune(
    keep: Annotated[int, typer.Option(min=1, help="How many runs and versions to keep.")] = 3,
    config: ConfigFile = None,
    workspace: Workspace = None,
) -> None:
    """Delete old artifacts and versions. The served model and all lineage are kept."""
    from ..lineage import upkeep

    print(f"Deleted {upkeep.prune(existing(config, workspace), keep)} folders.")
