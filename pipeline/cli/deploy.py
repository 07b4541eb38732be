"""Commands for Kubeflow Pipelines."""

from typing import TYPE_CHECKING, Annotated

import typer

from .options import ConfigFile, Label, MaybeData, Settings, Workspace, app, configure

if TYPE_CHECKING:
    from ...modules.settings.config import Config

kubeflow = typer.Typer(
    help="Run on Kubeflow Pipelines 2.x.", no_args_is_help=True, rich_markup_mode=None
)
app.add_typer(kubeflow, name="kubeflow")


def _require_ready(config: "Config") -> "Config":
    from ..runners.kubeflow.checks import require_cluster_ready

    require_cluster_ready(config)
    return config


@kubeflow.command("compile")
def compile_(
    output: Annotated[str, typer.Option(help="The YAML file to write.", metavar="FILE")],
    data: MaybeData = None,
    label: Label = None,
    config: ConfigFile = None,
    settings: Settings = None,
    workspace: Workspace = None,
) -> None:
    """Write the pipeline as KFP YAML."""
    from ...modules.errors import InputError
    from ...modules.support.logs import quiet

    given = _require_ready(configure(config, settings, data=data, label=label, workspace=workspace))
    if not output.endswith((".yaml", ".yml")):
        raise InputError(f"--output {output} must end in .yaml.")
    with quiet():
        from ..runners.kubeflow.compiling import compile_pipeline

        compile_pipeline(given, output)
    print(f"Wrote {output}.")


@kubeflow.command()
def submit(
    data: MaybeData = None,
    label: Label = None,
    schedule: Annotated[
        str | None, typer.Option(help='Such as "0 3 * * *".', metavar="CRON")
    ] = None,
    config: ConfigFile = None,
    settings: Settings = None,
    workspace: Workspace = None,
) -> None:
    """Upload a new version to kubeflow.host, and start or schedule a run."""
    from ...modules.support.logs import quiet

    given = _require_ready(configure(config, settings, data=data, label=label, workspace=workspace))
    with quiet():
        from ..runners.kubeflow import submitting

        started = submitting.submit(given, schedule)
    print(started)
