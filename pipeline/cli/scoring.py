"""Commands that use a model."""

import os
import re
import sys
from typing import Annotated

import typer

from ...modules.errors import InputError
from . import text
from .options import (
    ConfigFile,
    Data,
    Json,
    Settings,
    Version,
    Workspace,
    app,
    configure_existing,
    configure_with_model,
    hide_unused_imports,
    show,
)


@app.command()
def predict(
    data: Data,
    output: Annotated[str, typer.Option(help="A .csv, .csv.gz or .parquet file.", metavar="FILE")],
    version: Version = None,
    explain: Annotated[
        int | None, typer.Option(min=1, help="Add each row's K largest reasons.", metavar="K")
    ] = None,
    supporting: Annotated[
        bool, typer.Option("--supporting", help="Only the reasons for the predicted class.")
    ] = False,
    interval: Annotated[
        float | None, typer.Option(help="For a regression, such as 0.9.", metavar="LEVEL")
    ] = None,
    config: ConfigFile = None,
    settings: Settings = None,
    workspace: Workspace = None,
) -> None:
    """Score files with the model in service. --workspace may also be a copied version folder."""
    from ...modules.support.logs import quiet
    from ..model import open_scratch_beam

    given, model = configure_with_model(config, workspace, settings, version)
    if interval is not None:
        model.card.margin(interval)
    if supporting and explain is None:
        raise InputError("--supporting chooses among the reasons, so it needs --explain K.")
    chunks = model.card.chunks(data, given.input)
    inputs = {os.path.realpath(piece.path) for chunk in chunks for piece in chunk.pieces}
    if os.path.isdir(output) or os.path.realpath(output) in inputs:
        raise InputError(
            f"--output {output} is a folder or one of the input files. Name a new file."
        )
    with quiet(), open_scratch_beam(given) as beam:
        from ...modules.model.answers import Extras
        from ...modules.serving.batch import predict_files

        rows, skew = predict_files(
            chunks, model, output, given, beam, Extras(interval, explain, supporting)
        )
    for finding in skew.findings:
        kind = "Error" if finding in skew.misleading else "Warning"
        print(f"{kind}, skew: {finding.summary}", file=sys.stderr)
    print(f"Wrote {rows:,} predictions of {model} to {output}.")
    raise typer.Exit(3 if skew.misleading else 0)


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8501,
    host: Annotated[
        str, typer.Option(help="There is no login, so widen it with care.")
    ] = "127.0.0.1",
    log: Annotated[
        str | None, typer.Option(help="Record requests and answers here.", metavar="FOLDER")
    ] = None,
    log_mb: Annotated[
        float, typer.Option(min=0, help="The oldest log files beyond this are deleted.")
    ] = 1024,
    name: Annotated[str, typer.Option(help="The model's name in the routes.")] = "tabrail",
    config: ConfigFile = None,
    workspace: Workspace = None,
) -> None:
    """Serve the model over TensorFlow Serving's REST API, following pushes and rollbacks."""
    from ...modules.registry.workspace import Workspace
    from ...modules.support.logs import quiet

    if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
        raise InputError("--name takes only letters, digits, `_`, `-` and `.`.")
    found = Workspace(given := configure_existing(config, workspace))
    hide_unused_imports(given)
    found.releases.require_current()
    with quiet(found.root / "serve.log" if os.access(str(found.root), os.W_OK) else os.devnull):
        from ...modules.serving.http_api import serve_forever
        from ...modules.serving.request_log import RequestLog

        serve_forever(
            found.releases, name, host, port, RequestLog(log, log_mb * 2**20) if log else None
        )


@app.command()
def evaluate(
    data: Data,
    version: Version = None,
    against: Annotated[
        int | None, typer.Option(help="Another version to score on the same rows.", metavar="N")
    ] = None,
    config: ConfigFile = None,
    settings: Settings = None,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Score a model on labels that arrived later. Exits with 4 on a collapse or a broken bound."""
    from ..watching import watch

    found = watch(data, *configure_with_model(config, workspace, settings, version), against)
    show(as_json, as_json and found.as_json(), text.format_evaluation(found))
    raise typer.Exit(0 if found.result.status == "ok" else 4)
