"""Commands about data and its schema."""

import typer

from ...modules.errors import InputError
from . import text
from .options import (
    ConfigFile,
    Data,
    Json,
    Settings,
    Workspace,
    app,
    configure,
    configure_existing,
    hide_unused_imports,
    show,
)

MOST_COLUMNS = 100

schema_app = typer.Typer(
    help="Show the schema, or accept new data.", no_args_is_help=True, rich_markup_mode=None
)
app.add_typer(schema_app, name="schema")


@app.command()
def inspect(
    data: Data,
    config: ConfigFile = None,
    settings: Settings = None,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Show how the files are read. With --workspace, its schema decides."""
    from ...modules import reading

    given, known = configure(config, settings, workspace=workspace), []
    if workspace:
        from ...modules.registry.workspace import Workspace

        given = configure_existing(config, workspace, settings)
        known = Workspace(given).contract().columns
    found = reading.inspect(data, given.input, known, given.drop)
    rows = [
        [
            name,
            column["type"],
            f"{column['missing']:,}",
            ", ".join(str(row[name])[:24] for row in found["head"][:3] if row[name] is not None),
        ]
        for name, column in found["columns"].items()
    ]
    count, hidden = len(found["files"]), len(rows) - MOST_COLUMNS
    more = [f"And {hidden:,} more columns. --json lists them all."] if hidden > 0 else []
    lines = [
        f"{found['rows']:,} rows in {count:,} {'file' if count == 1 else 'files'}",
        *text.align_columns([["column", "type", "missing", "first values"], *rows[:MOST_COLUMNS]]),
        *more,
        *(f"Skipped: {path}" for path in found["skipped"]),
        *(f"Note: {note}" for note in found["notes"]),
    ]
    show(as_json, found, lines)


@app.command()
def check(
    data: Data,
    config: ConfigFile = None,
    settings: Settings = None,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Check new data against the schema and the training statistics. Trains nothing."""
    from ...modules.dataset.sources import Sources
    from ...modules.registry.workspace import Workspace
    from ...modules.support.logs import quiet
    from ..model import open_scratch_beam

    given = configure_existing(config, workspace, settings)
    Workspace(given).releases.require_current()
    hide_unused_imports(given)
    sources = Sources([data], given.input)
    with quiet(), open_scratch_beam(given) as beam:
        from ...modules.registry.checking import check_files

        table, found = check_files(sources, given, beam)
    rows = next(iter(table.summaries.values())).rows
    content = {
        "status": "invalid_data" if found.blocking else "valid",
        "environment": "TRAINING" if table.label else "SERVING",
        "rows": rows,
        "cleaned": {what: count for what, count in table.cleaned.items() if count},
        "notes": table.notes,
        **found.model_dump(),
    }
    notes = [
        *table.notes,
        *(f"{count:,} {what} were not checked." for what, count in content["cleaned"].items()),
    ]
    verdict = "would stop a run" if found.blocking else "pass"
    lines = [
        *(f"Note: {note}" for note in notes),
        *text.format_findings(found.findings),
        f"These {rows:,} rows {verdict}.",
    ]
    show(as_json, content, lines)
    raise typer.Exit(3 if found.blocking else 0)


@schema_app.command("show")
def show_schema(config: ConfigFile = None, workspace: Workspace = None) -> None:
    """Print the schema."""
    from ...modules.registry.workspace import Workspace

    found = Workspace(configure_existing(config, workspace))
    if found.schema() is None:
        raise InputError(f"{found.root} has no schema yet. The first push saves it.")
    show(False, None, found.schema_path.read_text().splitlines())


@schema_app.command()
def accept(config: ConfigFile = None, workspace: Workspace = None) -> None:
    """Adopt the last refused data as the new normal, and show what changes."""
    from ...modules.support.logs import quiet

    given = configure_existing(config, workspace)
    with quiet():
        from ..lineage import upkeep
        from ..report.overview import write_overview

        lines = upkeep.accept(given)
        write_overview(given)
    show(False, None, [*lines, "The next run compares with this data."])
