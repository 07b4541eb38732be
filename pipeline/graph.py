"""The pipeline, defined once for every runner. Building it reads no data and no workspace."""

from tfx.dsl.components.base.base_node import BaseNode
from tfx.orchestration.pipeline import Pipeline

from .. import components as c
from ..components.executor import complete_beam_arguments
from ..modules.registry.workspace import Workspace
from ..modules.settings.config import Config
from ..modules.support.confined import allow_imports_from
from .extension import apply_extension
from .lineage.store import build_connection_config


def build_components(config: Config) -> list[BaseNode]:
    reader = c.WorkspaceReader(config=config)
    snapshot = reader.outputs["snapshot"]
    example_gen = c.CsvExampleGen(snapshot=snapshot, config=config)
    examples = example_gen.outputs["examples"]
    statistics_gen = c.StatisticsGen(examples, config=config)
    statistics = statistics_gen.outputs["statistics"]
    schema_gen = c.SchemaGen(statistics, snapshot=snapshot, config=config)
    schema = schema_gen.outputs["schema"]
    validator = c.ExampleValidator(statistics, schema, snapshot=snapshot, config=config)
    anomalies = validator.outputs["anomalies"]
    transform = c.Transform(
        examples, schema, anomalies=anomalies, augmentation=config.augmentation, config=config
    )
    encoded = {
        "examples": transform.outputs["transformed_examples"],
        "transform_graph": transform.outputs["transform_graph"],
    }
    tuner = c.Tuner(**encoded, config=config) if config.tuning.trials else None
    best = tuner and tuner.outputs["best_hyperparameters"]
    trainer = c.Trainer(**encoded, hyperparameters=best, config=config)
    cut = c.ThresholdTuner(trainer.outputs["model"], config=config) if config.decision else None
    model = (cut or trainer).outputs["model"]
    evaluator = c.Evaluator(examples, model, snapshot=snapshot, config=config)
    infra = c.InfraValidator(model, config=config)
    pusher = c.Pusher(
        model, evaluator.outputs["blessing"], infra.outputs["blessing"], config=config
    )

    data_steps = [reader, example_gen, statistics_gen, schema_gen, validator, transform]
    with allow_imports_from(config.code_paths):
        return apply_extension(
            [*data_steps, *filter(None, [tuner, trainer, cut]), evaluator, infra, pusher], config
        )


def build_pipeline(config: Config, name: str) -> Pipeline:
    return Pipeline(
        pipeline_name=name,
        pipeline_root=str(Workspace(config).artifacts),
        components=build_components(config),
        enable_cache=True,
        metadata_connection_config=build_connection_config(config),
        beam_pipeline_args=complete_beam_arguments(config.beam.args),
    )
