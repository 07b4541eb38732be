"""The pipeline, defined once for every runner."""

from tfx.orchestration.pipeline import Pipeline

from .. import components as c
from ..components.executor import STOCK_BEAM_ARGS
from ..modules.settings.config import Config
from ..modules.store.workspace import Workspace
from .metadata import connection_config, pipeline_name
from .preflight import completed


def create_pipeline(
    config: Config, name: str | None = None, *, remembered: bool = True
) -> Pipeline:
    """Reads no data: each step's driver looks at the world when the step starts.

    With `remembered`, the workspace supplies the label and database that the config leaves out.
    """
    config = completed(config) if remembered else config.anchored()
    examples = c.CsvExampleGen(config=config)
    rows = examples.outputs["examples"]
    statistics = c.StatisticsGen(rows, config=config)
    schema = c.SchemaGen(statistics.outputs["statistics"], config=config)
    validator = c.ExampleValidator(
        statistics.outputs["statistics"], schema.outputs["schema"], config=config
    )
    transform = c.Transform(
        rows, schema.outputs["schema"], anomalies=validator.outputs["anomalies"], config=config
    )
    encoded = {
        "examples": transform.outputs["transformed_examples"],
        "transform_graph": transform.outputs["transform_graph"],
    }
    tuner = [c.Tuner(**encoded, config=config)] if config.tuning.trials else []
    best = tuner[0].outputs["best_hyperparameters"] if tuner else None
    trainer = c.Trainer(**encoded, hyperparameters=best, config=config)
    model = trainer.outputs["model"]
    evaluator = c.Evaluator(rows, model, config=config)
    infra = c.InfraValidator(model, examples=rows, config=config)
    pusher = c.Pusher(
        model, evaluator.outputs["blessing"], infra.outputs["blessing"], config=config
    )

    return Pipeline(
        pipeline_name=name or pipeline_name(config),
        pipeline_root=str(Workspace(config).artifacts),
        components=[
            examples,
            statistics,
            schema,
            validator,
            transform,
            *tuner,
            trainer,
            evaluator,
            infra,
            pusher,
        ],
        enable_cache=True,
        metadata_connection_config=connection_config(config),
        beam_pipeline_args=[*STOCK_BEAM_ARGS, *config.beam.args],
    )
