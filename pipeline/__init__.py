"""Configuration, the graph, its runners, the command line and the report."""

from ..modules.lazy import exports

_HOMES = {
    "Config": "..modules.settings.config",
    "EXAMPLE_DATA": ".config",
    "load_config": ".config",
    "create_pipeline": ".graph",
    "run": ".api",
    "Run": ".record",
    "interactive_context": ".notebook",
    "lineage": ".provenance",
}
__all__ = list(_HOMES)
__getattr__ = exports(__name__, _HOMES)
