"""Writes an evaluation in the files that TFMA's loaders read."""

from collections.abc import Iterable, Iterator

import tensorflow as tf
from google.protobuf import json_format
from google.protobuf.message import Message
from tensorflow_model_analysis import version
from tensorflow_model_analysis.proto import config_pb2, metrics_for_slice_pb2, validation_result_pb2

from ..errors import quote_values
from ..support import files
from .result import Evaluation, Rule, Scored


def write_tfma(evaluation: Evaluation, folder: str, model: str) -> None:
    crosses = sorted({tuple(name for name, _ in item.key) for item in evaluation.slices})
    config = config_pb2.EvalConfig(
        model_specs=[config_pb2.ModelSpec(label_key=evaluation.label.name)],
        slicing_specs=[config_pb2.SlicingSpec(feature_keys=names) for names in crosses],
    )
    run = config_pb2.EvalRun(
        eval_config=config, version=version.VERSION, model_locations={"": model}
    )
    files.write(files.Path(folder) / "eval_config.json", json_format.MessageToJson(run))
    _write(f"{folder}/metrics.tfrecord", map(_convert_metrics, evaluation.slices))
    _write(
        f"{folder}/plots.tfrecord",
        [_convert_plots(evaluation)] if "confusion" in evaluation.curves else [],
    )

    result = validation_result_pb2.ValidationResult(validation_ok=evaluation.blessed)
    result.rubber_stamp = evaluation.comparison is None
    if failed := [rule for rule in evaluation.rules if not rule.passed]:
        failures = result.metric_validations_per_slice.add(slice_key={}).failures
        for rule in failed:
            failures.add(metric_key={"name": rule.name}, message=rule.message)
    _write(f"{folder}/validations.tfrecord", [result])


def read_stock_rules(folder: str) -> Iterator[Rule]:
    """The verdict of the thresholds in a stock `eval_config`, if it has any."""
    for path in files.Path(folder).glob("validations*"):
        for record in tf.data.TFRecordDataset(str(path)).as_numpy_iterator():
            result = validation_result_pb2.ValidationResult.FromString(record)
            failed = {
                f.metric_key.name for s in result.metric_validations_per_slice for f in s.failures
            }
            message = f"The thresholds of eval_config {'hold' if result.validation_ok else 'fail'}"
            message += f" for {quote_values(sorted(failed))}." if failed else "."
            yield Rule(name="eval_config", passed=result.validation_ok, message=message)


def _convert_metrics(item: Scored) -> Message:
    keys = [{"column": name, "bytes_value": value.encode()} for name, value in item.key]
    result = metrics_for_slice_pb2.MetricsForSlice(slice_key={"single_slice_keys": keys})

    def number(value: float) -> dict:
        return {"double_value": {"value": value}}

    result.metric_keys_and_values.add(key={"name": "example_count"}, value=number(item.rows))
    for name, found in item.metrics.items():
        interval = {"lower_bound": number(found.low), "upper_bound": number(found.high)}
        result.metric_keys_and_values.add(
            key={"name": name}, value=number(found.value), confidence_interval=interval
        )
    return result


def _convert_plots(evaluation: Evaluation) -> Message:
    entries = [
        {"actual_class_id": actual, "predicted_class_id": predicted, "num_weighted_examples": rows}
        for actual, counts in enumerate(evaluation.curves["confusion"])
        for predicted, rows in enumerate(counts)
        if rows
    ]
    result = metrics_for_slice_pb2.PlotsForSlice(slice_key={})
    matrix = {"multi_class_confusion_matrix_at_thresholds": {"matrices": [{"entries": entries}]}}
    result.plot_keys_and_values.add(key={}, value=matrix)
    return result


def _write(path: str, messages: Iterable[Message]) -> None:
    folder, _, name = path.rpartition("/")
    with (
        files.upload_afterwards(folder) as local,
        tf.io.TFRecordWriter(f"{local}/{name}") as writer,
    ):
        for message in messages:
            writer.write(message.SerializeToString())
