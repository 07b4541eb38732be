"""An end-to-end TFX pipeline for tables.

`run` validates a table, trains on it, and pushes the model if it passes. `load` opens that model.
Each name is imported at its first use, so importing the package is quick.
"""

from typing import TYPE_CHECKING

from .modules.support.lazy import export_lazily

__version__ = "0.2.0"
__all__ = [
    "run",
    "Run",
    "load",
    "Model",
    "Config",
    "load_config",
    "InputError",
    "SkewError",
    "SkewWarning",
    "TrainingError",
]

if TYPE_CHECKING:
    from .modules.errors import InputError, SkewError, SkewWarning, TrainingError
    from .modules.settings.config import Config
    from .pipeline.api import Run, run
    from .pipeline.config import load_config
    from .pipeline.model import Model, load
else:
    __getattr__, __dir__ = export_lazily(__name__, dict.fromkeys(__all__, ".pipeline"))
