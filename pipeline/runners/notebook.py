"""TFX's InteractiveContext, with the report's views in place of widgets that need the internet."""

from typing import Any

from tfx.orchestration.experimental.interactive import visualizations
from tfx.orchestration.experimental.interactive.interactive_context import InteractiveContext
from tfx.types import Artifact, standard_artifacts

from ...components.executor import complete_beam_arguments
from ...modules.registry.workspace import Workspace
from ...modules.settings.config import Config
from ..lineage.store import build_connection_config, find_pipeline_name, open_workspace
from ..preflight import complete_config
from ..report.artifact_views import VIEWS, render_artifact


class _View(visualizations.ArtifactVisualization):
    ARTIFACT_TYPE: Any = None

    def display(self, artifact: Artifact) -> None:
        from IPython.display import display_html

        display_html(render_artifact(artifact), raw=True)


def register_views() -> None:
    """Called when a tabrail component runs in any InteractiveContext."""
    for name in VIEWS:
        view = type(name, (_View,), {"ARTIFACT_TYPE": getattr(standard_artifacts, name)})
        visualizations.get_registry().register(view)


def interactive_context(config: Config) -> InteractiveContext:
    """Makes TFX's own context for a notebook, so that it records into the workspace.

    Args:
        config: The settings that name the workspace, which is created if it is new.

    Returns:
        An `InteractiveContext`, whose pushes have lineage.

    Raises:
        InputError: The label or the task is not the workspace's, or its database is not reached.

    Example:
        >>> context = tabrail.pipeline.interactive_context(tabrail.Config(workspace="workspace"))
        >>> Path(context.pipeline_root).name
        'artifacts'
    """
    config = complete_config(config)
    open_workspace(config)
    return InteractiveContext(
        find_pipeline_name(config),
        str(Workspace(config).artifacts),
        build_connection_config(config),
        complete_beam_arguments(config.beam.args),
    )
