"""Commands about the released models."""

from typing import Annotated

import typer

from . import text
from .options import ConfigFile, Json, Workspace, app, configure_existing, show


@app.command()
def promote(
    version: Annotated[
        int | None, typer.Argument(help="Default: the newest.", metavar="[VERSION]")
    ] = None,
    config: ConfigFile = None,
    workspace: Workspace = None,
) -> None:
    """Put a held version in service."""
    from ..lineage import upkeep
    from ..report.page import refresh_pages

    version = upkeep.promote(given := configure_existing(config, workspace), version)
    print(f"Version {version} is in service.", flush=True)
    refresh_pages(given, [version])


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
    from ..report.page import refresh_pages

    given = configure_existing(config, workspace)
    served, withdrawn = roll_back(given, to if version is None else version)
    gone = f" Withdrawn: {', '.join(map(str, withdrawn))}." if withdrawn else ""
    print(f"Version {served} is in service.{gone}", flush=True)
    refresh_pages(given, [served, *withdrawn])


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

    given = configure_existing(config, workspace)
    if subject and not subject.isdecimal():
        found = provenance.lineage(given, file=subject)
        title = f"{subject} sha256 {found['sha256']}"
    else:
        found = provenance.lineage(given, int(subject) if subject else None)
        title = f"version {found['version']}, {found['state']}, from run {found['run_id']}"
    show(as_json, found, [title, *text.format_tree(found)])


@app.command()
def prune(
    keep: Annotated[int, typer.Option(min=1, help="How many runs and versions to keep.")] = 3,
    config: ConfigFile = None,
    workspace: Workspace = None,
) -> None:
    """Delete old artifacts and versions. The served model and all lineage are kept."""
    from ..lineage import upkeep
    from ..report.overview import write_overview

    print(f"Deleted {upkeep.prune(given := configure_existing(config, workspace), keep)} folders.")
    write_overview(given)
