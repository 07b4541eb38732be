"""TFX components. Each extends its stock twin, and takes a `config` besides the stock arguments."""

import os

from ..modules.support.lazy import export_lazily

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # Errors still arrive, as exceptions.

_HOMES = {
    "WorkspaceReader": ".workspace_reader",
    "CsvExampleGen": ".example_gen",
    "StatisticsGen": ".statistics_gen",
    "SchemaGen": ".schema_gen",
    "ExampleValidator": ".example_validator",
    "Transform": ".transform",
    "Tuner": ".tuner",
    "Trainer": ".trainer",
    "ThresholdTuner": ".threshold_tuner",
    "Evaluator": ".evaluator",
    "InfraValidator": ".infra_validator",
    "Pusher": ".pusher",
    "BulkInferrer": ".bulk_inferrer",
}
__all__ = list(_HOMES)
__getattr__, __dir__ = export_lazily(__name__, _HOMES)
