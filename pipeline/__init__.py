"""Configuration, the graph, its runners, the command line and the report."""

from ..modules.support.lazy import export_lazily
from . import lineage

# Python binds a package's name here only at its first import. Unbound, it gives the function.
del lineage

_HOMES = {
    "Config": "..modules.settings.config",
    **dict.fromkeys(["EXAMPLE_DATA", "load_config"], ".config"),
    **dict.fromkeys(["create_pipeline", "run", "Run"], ".api"),
    **dict.fromkeys(["load", "Model"], ".model"),
    **dict.fromkeys(
        ["InputError", "SkewError", "SkewWarning", "TrainingError"], "..modules.errors"
    ),
    "interactive_context": ".runners.notebook",
    "lineage": ".lineage.provenance",
}
__all__ = list(_HOMES)
__getattr__, __dir__ = export_lazily(__name__, _HOMES)
