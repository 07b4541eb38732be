"""Refuses a wrong path or column name before TensorFlow is imported."""

from ..modules import reading
from ..modules.errors import InputError, find_column, suggest_name
from ..modules.registry.workspace import Workspace
from ..modules.settings.config import Config
from ..modules.support.code import find_source
from ..modules.support.confined import allow_imports_from


def complete_config(config: Config) -> Config:
    """The config with absolute paths, and with the workspace's own settings by default."""
    workspace = Workspace(config)
    workspace.require_fit(config)
    state = workspace.state()
    kept = {
        "label": config.label or state.contract.label,
        "metadata": config.metadata or state.metadata,
        "input": config.input.with_defaults(state.reading),
    }
    return config.model_copy(update=kept).anchored()


def check_config(config: Config) -> Config:
    """The completed config, with the label spelled as the data spells it."""
    settings = config.input.with_defaults(Workspace(config).state().reading)
    names = reading.plan_data(config.data, settings)[0].names
    if config.test_data:
        reading.plan_data(config.test_data, settings)
    config = complete_config(config)
    if not config.label:
        raise InputError(f"Name the column to predict with --label.{suggest_name('', names)}")
    # A column that the schema has and the data has lost is for the data gate to report.
    known = [*names, *(column.name for column in Workspace(config).contract().columns)]
    dropped = Workspace(config).state().dropped
    for name, setting in config.named_columns():
        find_column(name, names if setting == "label" else [*known, *dropped], setting)
    with allow_imports_from(config.code_paths):
        for path in config.plugins():
            find_source(path)
    return config.model_copy(update={"label": find_column(config.label, names, "label")})
