"""Commands that start a project and run the pipeline."""

import os
from typing import Annotated, Literal

import typer

from ...modules.errors import InputError
from ...modules.support.lazy import UNUSED_EXTRAS, leave_out
from . import text
from .options import (
    ConfigFile,
    Data,
    Json,
    Label,
    MaybeData,
    Settings,
    Workspace,
    app,
    configure,
    configure_existing,
    show,
)

Columns = list[str] | None


@app.command()
def run(
    data: MaybeData = None,
    label: Label = None,
    task: Annotated[
        Literal["binary", "multiclass", "regression"] | None,
        typer.Option(help="Default: inferred."),
    ] = None,
    drop: Annotated[Columns, typer.Option(help="A column to leave out.", metavar="COL")] = None,
    slices: Annotated[
        Columns, typer.Option("--slice", help="A column to report by.", metavar="COL")
    ] = None,
    test_data: Annotated[
        str | None, typer.Option(help="Your own test rows.", metavar="DATA")
    ] = None,
    example: Annotated[
        bool, typer.Option("--example", help="Train on the Adult census data.")
    ] = False,
    config: ConfigFile = None,
    settings: Settings = None,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Validate, train, evaluate and push."""
    from .. import api
    from ..config import EXAMPLE
    from ..lineage.record import EXIT_CODES

    flags = {"data": data, "label": label, "task": task, "workspace": workspace}
    if example and data:
        raise InputError("--example brings its own data. Leave out either it or DATA.")
    if example:
        flags |= {key: flags[key] or default for key, default in EXAMPLE.items()}
    base = configure(config, settings, test_data=test_data, **flags)
    if not base.data:
        raise InputError(
            f"No data is named, here in {os.getcwd()}. Give DATA, or a config that has `data`. "
            "To try tabrail out, add --example."
        )
    more: dict = {"drop": [*base.drop, *(drop or [])], "slices": [*base.slices, *(slices or [])]}
    if not (base.plugins() or base.beam.args or base.training.chosen_backend == "jax"):
        leave_out(UNUSED_EXTRAS)
    result = api.run(config=base, **more)
    show(as_json, as_json and result.as_json(), text.format_summary(result))
    raise typer.Exit(EXIT_CODES[result.status])


@app.command()
def init(
    data: Data,
    label: Annotated[str, typer.Option(help="The column to predict.", metavar="COL")],
    settings: Settings = None,
    workspace: Workspace = None,
) -> None:
    """Write a commented tabrail.yaml, and a pipeline file for the tfx CLI."""
    from ..config import load_config
    from .scaffold import write_project

    flags = {"workspace": workspace} if workspace else {}
    written = write_project(load_config(None, settings or [], data=data, label=label, **flags))
    print(f"Wrote {', '.join(written)}. Now run `tabrail run`.")


@app.command()
def runs(
    compare: Annotated[
        Columns, typer.Argument(help="Runs to set side by side.", metavar="[RUN]...")
    ] = None,
    config: ConfigFile = None,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """List the runs, or compare some."""
    from ..lineage.record import RunRecord
    from ..lineage.runs import find_run, list_run_ids
    from ..lineage.store import open_store

    settings = configure_existing(config, workspace)
    store = open_store(settings)
    found = (
        [find_run(settings, name) for name in compare]
        if compare
        else [RunRecord(settings, name, store) for name in list_run_ids(store, settings)]
    )
    states = found[0].workspace.releases.states() if found else {}
    marked = ({"state": states.get(item.version or 0)} | item.as_json() for item in found)
    content = as_json and {"runs": list(marked)}
    show(
        as_json,
        content,
        text.format_comparison(found) if compare else text.format_runs(found, states),
    )
