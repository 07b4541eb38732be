"""The command that writes and opens pages."""

import sys
import webbrowser
from typing import TYPE_CHECKING, Annotated

import typer

from ...modules.errors import InputError
from .options import ConfigFile, Workspace, app, configure_existing

if TYPE_CHECKING:
    from ...modules.settings.config import Config


@app.command()
def report(
    subject: Annotated[
        str | None,
        typer.Argument(
            help="Default: the latest run, or the version in service.", metavar="[RUN|VERSION]"
        ),
    ] = None,
    overview: Annotated[
        bool, typer.Option("--overview", help="The page of all runs and versions.")
    ] = False,
    card: Annotated[
        bool, typer.Option("--card", help="A version's model card, which holds no row.")
    ] = False,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Make a run's report anew from its artifacts.")
    ] = False,
    config: ConfigFile = None,
    workspace: Workspace = None,
) -> None:
    """Print the path of a run's report or of another page and, in a terminal, open it."""
    from ...modules.support.files import Path, is_remote

    if overview and (card or subject):
        raise InputError("--overview shows the whole workspace. Leave out --card and the argument.")
    if card and not (subject or "0").isdecimal():
        raise InputError(f'--card takes the number of a version, not "{subject}".')
    given = configure_existing(config, workspace)
    if overview:
        page = _find_overview(given)
    elif card:
        from ..report.model_card import write_model_card

        page = write_model_card(given, int(subject) if subject else None)
    else:
        page = _find_report(given, subject, rebuild)
    print(page)
    if sys.stdout.isatty() and not is_remote(page):
        webbrowser.open(Path(page).as_uri())


def _find_overview(config: "Config") -> str:
    """Brings the overview up to date, unless the workspace is read-only."""
    from ...modules.registry.workspace import Workspace
    from ...modules.support.files import is_writable
    from ..report.overview import OVERVIEW, write_overview

    workspace = Workspace(config)
    if not is_writable(workspace.root) and (workspace.reports / OVERVIEW).exists():
        return str(workspace.reports / OVERVIEW)
    return write_overview(config)


def _find_report(config: "Config", run_id: str | None, rebuild: bool) -> str:
    from ...modules.support.files import Path
    from ..lineage.runs import find_run

    run = find_run(config, run_id)
    if rebuild or not Path(run.report).exists():
        from ..report.page import write_report

        write_report(run)
    return run.report
