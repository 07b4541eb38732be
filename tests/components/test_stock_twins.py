"""With tf.Example files, stock components stand in for ours and agree with them."""

import json

import numpy as np
import pandas as pd
import pytest
import tensorflow_model_analysis as tfma
from helpers import TREES, plain
from tensorflow_model_analysis.proto import config_pb2
from tfx import components as stock
from tfx.orchestration.local.local_dag_runner import LocalDagRunner
from tfx.orchestration.pipeline import Pipeline
from tfx.proto import example_gen_pb2
from tfx.types import artifact_utils, standard_artifacts

from tabrail import components as ours
from tabrail.components import artifacts, tfrecords
from tabrail.components.executor import complete_beam_arguments
from tabrail.modules.support.parallel import Beam
from tabrail.pipeline import Config, create_pipeline
from tabrail.pipeline.lineage.store import build_connection_config, open_store


def launch(config, nodes):
    """Returns a function from a node's id and an output's key to its artifact."""
    pipeline = Pipeline(
        "twins",
        f"{config.workspace}/artifacts",
        build_connection_config(config),
        nodes,
        beam_pipeline_args=complete_beam_arguments([]),
    )
    LocalDagRunner().run(pipeline)
    return lambda node, key: next(
        a for a in open_store(config).get_artifacts() if f"/{node}/{key}/" in a.uri
    )


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    folder = tmp_path_factory.mktemp("twins")
    plain(2000).assign(b=lambda f: f.b.astype("Int64").where(f.index % 9 > 0)).to_csv(
        folder / "d.csv", index=False
    )
    config = Config(
        data=folder / "d.csv", label="y", workspace=folder, examples_format="tfrecord", **TREES
    )
    nodes = {node.id: node for node in create_pipeline(config).components}
    rows, schema = nodes["CsvExampleGen"].outputs["examples"], nodes["SchemaGen"].outputs["schema"]
    plan = {"kinds": {"a": "number", "b": "number", "c": "text"}, "carry": ["y"]}
    transform = stock.Transform(
        rows,
        schema,
        preprocessing_fn="tabrail.modules.preprocessing_fn",
        custom_config=plan,
        disable_statistics=True,
    )
    metrics = [
        {"class_name": "AUC", "config": '"num_thresholds": 10000'},
        {"class_name": "BinaryCrossentropy"},
        {"class_name": "ExampleCount"},
    ]
    evaluation = config_pb2.EvalConfig(
        model_specs=[
            {
                "label_key": "y",
                "signature_name": "serve_examples",
                "prediction_key": "probabilities",
            }
        ],
        metrics_specs=[{"metrics": metrics, "binarize": {"class_ids": {"values": [1]}}}],
    )
    twins = [
        stock.StatisticsGen(rows).with_id("StockStatistics"),
        transform.with_id("StockTransform"),
        stock.Evaluator(
            rows, nodes["Trainer"].outputs["model"], eval_config=evaluation, example_splits=["test"]
        ).with_id("StockEvaluator"),
        ours.Trainer(
            examples=transform.outputs["transformed_examples"],
            transform_graph=transform.outputs["transform_graph"],
            raw_examples=rows,
            config=config,
        ).with_id("AfterStock"),
    ]
    last = ours.Evaluator(rows, twins[-1].outputs["model"], config=config).with_id(
        "AfterStockEvaluator"
    )
    return launch(config, [*nodes.values(), *twins, last])


@pytest.mark.parametrize("split", ["train", "test"])
def test_statistics_agree(output, split):
    found = [
        artifacts.load_statistics(output(node, "statistics").uri, split).datasets[0]
        for node in ("StatisticsGen", "StockStatistics")
    ]
    assert found[0].num_examples == found[1].num_examples
    mine, theirs = ({f.path.step[0]: f for f in dataset.features} for dataset in found)
    assert mine.keys() == theirs.keys()
    assert mine["c"].string_stats == theirs["c"].string_stats
    for name in "aby":
        one, other = mine[name].num_stats, theirs[name].num_stats
        assert (mine[name].type, one.common_stats) == (theirs[name].type, other.common_stats)
        for field in "mean", "std_dev", "min", "max", "num_zeros":
            assert getattr(one, field) == pytest.approx(getattr(other, field))
        for left, right in zip(one.histograms, other.histograms, strict=True):
            edges = [[bucket.high_value for bucket in item.buckets] for item in (left, right)]
            np.testing.assert_allclose(*edges, atol=0.03 * (one.max - one.min))


def test_features_agree(output, tmp_path):
    def features(node):
        artifact = standard_artifacts.Examples()
        artifact.set_mlmd_artifact(output(node, "transformed_examples"))
        assert "train" in artifact_utils.decode_split_names(artifact.split_names)
        frame = pd.concat(
            map(pd.read_parquet, tfrecords.as_parquet(artifact, "train", Beam([], str(tmp_path))))
        )
        return frame[sorted(frame)].sort_values(sorted(frame), ignore_index=True)

    pd.testing.assert_frame_equal(features("Transform"), features("StockTransform"), atol=1e-3)


def test_metrics_agree(output):
    mine = artifacts.load_evaluation(output("Evaluator", "evaluation").uri)
    (found,) = tfma.load_metrics(output("StockEvaluator", "evaluation").uri)
    theirs = {pair.key.name: pair.value.double_value.value for pair in found.metric_keys_and_values}
    assert theirs["example_count"] == mine.slices[0].rows
    assert theirs["auc"] == pytest.approx(mine.overall["auc"], abs=1e-3)
    assert theirs["binary_crossentropy"] == pytest.approx(mine.overall["log_loss"], abs=1e-4)


def test_our_trainer_follows_the_stock_transform(output):
    assert (
        artifacts.load_evaluation(output("AfterStockEvaluator", "evaluation").uri).overall["auc"]
        > 0.7
    )


def test_stock_arguments_keep_working_and_bulk_inferrer_scores_files(pushed, tmp_path):
    (tmp_path / "in").mkdir()
    plain().to_csv(tmp_path / "in/d.csv", index=False)
    config = Config(workspace=tmp_path)
    shares = [{"name": "train", "hash_buckets": 1}, {"name": "eval", "hash_buckets": 1}]
    rows = ours.CsvExampleGen(
        str(tmp_path / "in"),
        output_config=example_gen_pb2.Output(split_config={"splits": shares}),
        config=config,
    )
    statistics = ours.StatisticsGen(rows.outputs["examples"], exclude_splits=["eval", "test"])
    output = launch(config, [rows, statistics, ours.BulkInferrer(config=pushed.config)])
    found = output("StatisticsGen", "statistics")
    assert json.loads(found.properties["split_names"].string_value) == ["train"]
    assert artifacts.load_statistics(found.uri, "train").datasets[0].num_examples == pytest.approx(
        500, abs=50
    )
    scored = pd.read_csv(f"{output('BulkInferrer', 'inference_result').uri}/predictions.csv")
    np.testing.assert_allclose(
        scored.probability_Yes, pushed.predict(pushed.config.data).probability_Yes, atol=1e-6
    )
