"""Writes one SavedModel that holds the spelling rules, the transform graph and the model."""

import keyword
import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from ..dataset.spelling import Spelling
from ..features import Feature
from ..preprocessing.encoded import compute_bounds
from ..support import files
from .card import CARD, GRAPH, INTERVAL, USUAL_LEVEL, Card
from .examples_parser import parse_examples
from .spelling_graph import settle_numbers, settle_texts

THRESHOLD = "decision_threshold"
LABEL_SPAN = 4  # In deviations: about how far the label moves over a decisive column's range.


def export(
    folder: str,
    graph: Callable[[dict[str, tf.Tensor]], dict[str, tf.Tensor]],
    model: Callable[[tf.Tensor], tf.Tensor],
    features: Sequence[Feature],
    card: Card,
    spread: Callable[[tf.Tensor, tf.Tensor], tf.Tensor] | None = None,
) -> None:
    numbers, texts, label = card.names(text=False), card.names(text=True), card.label
    packed = [
        tf.TensorSpec([len(numbers), None], tf.float64),
        tf.TensorSpec([len(texts), None], tf.string),
    ]

    @tf.function(input_signature=packed, autograph=False)
    def score_and_spread(number_cells: tf.Tensor, text_cells: tf.Tensor) -> tuple[tf.Tensor, ...]:
        # Recent GPUs multiply in TF32 by default, which would give the same row other answers.
        with tf.device("/CPU:0"):
            return compute_scores(number_cells, text_cells)

    def compute_scores(number_cells: tf.Tensor, text_cells: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """Returns probabilities [rows, classes], or values [rows, 1] and their spreads."""
        cells: list[tf.Tensor] = []
        for names, canonical, given in (
            (numbers, settle_numbers, number_cells),
            (texts, settle_texts, text_cells),
        ):
            spellings = [card.spellings.get(name, Spelling()) for name in names]
            cells += tf.unstack(canonical(given, spellings), len(names)) if names else []
        encoded = graph(dict(zip([*numbers, *texts], cells, strict=True)))
        plain = model(x := _pack_matrix(encoded, features))
        spreads = (
            [tf.cast(spread(x, plain), tf.float64) * np.float64(label.deviation)] if spread else []
        )
        scores = tf.cast(plain, tf.float64) * np.float64(label.deviation) + np.float64(label.mean)
        if trend := label.trend:
            times = cells[numbers.index(trend.column)][:, None]
            ahead = tf.clip_by_value(times, *np.array(trend.reach)) - np.float64(trend.end)
            scores += tf.where(tf.math.is_nan(times), np.float64(0), ahead * trend.slope)
        return floored(scores), *spreads

    def floored(values: tf.Tensor) -> tf.Tensor:
        return tf.where(values < 0, np.float64(0), values) if card.never_negative else values

    @tf.function(input_signature=packed, autograph=False)
    def score(number_cells: tf.Tensor, text_cells: tf.Tensor) -> tf.Tensor:
        return score_and_spread(number_cells, text_cells)[0]

    @tf.function(input_signature=[*packed, tf.TensorSpec([], tf.float64)], autograph=False)
    def interval(number_cells: tf.Tensor, text_cells: tf.Tensor, margin: tf.Tensor) -> tf.Tensor:
        """Returns a tensor [rows, 3] of the value, and the ends of its interval."""
        values, spreads = score_and_spread(number_cells, text_cells)
        reach = spreads * margin + _measure_doubt(number_cells, card)
        return floored(values + reach * np.array([0.0, -1.0, 1.0]))

    def answer(scores: tf.Tensor) -> dict[str, tf.Tensor]:
        if label.task == "regression":
            return {"prediction": scores[:, 0]}
        binary = card.threshold is not None
        chosen = (
            tf.cast(
                scores[:, 1] >= tf.constant(card.threshold, tf.float64, name=THRESHOLD), tf.int64
            )
            if binary
            else tf.argmax(scores * np.array(card.class_weights or 1.0), 1)
        )
        return {
            "prediction": tf.gather(label.class_names, chosen),
            "probabilities": tf.cast(scores, tf.float32),
            "classes": tf.tile([label.class_names], [tf.shape(scores)[0], 1]),
        }

    arguments = name_arguments([*numbers, *texts])
    by_column = [
        tf.TensorSpec([None], tf.string if n in texts else tf.float64, a)
        for n, a in arguments.items()
    ]

    def pack(columns: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        rows = tf.size(columns[0])
        groups = (columns[: len(numbers)], tf.float64), (columns[len(numbers) :], tf.string)
        return [tf.stack(group) if group else tf.zeros([0, rows], kind) for group, kind in groups]

    @tf.function(input_signature=by_column, autograph=False)
    def serving_default(*columns: tf.Tensor) -> dict[str, tf.Tensor]:
        return answer(score(*pack(columns)))

    @tf.function(input_signature=by_column, autograph=False)
    def serve_interval(*columns: tf.Tensor) -> dict[str, tf.Tensor]:
        found = interval(*pack(columns), np.float64(card.margin(USUAL_LEVEL)))
        return dict(zip(INTERVAL, tf.unstack(found, axis=1), strict=True))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "examples")], autograph=False)
    def serve_examples(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        return answer(score(*parse_examples(examples, numbers, texts)))

    module = tf.Module()
    module.graph, module.score = graph, score
    # A function that was traced before saving would bring a second copy of the model.
    signatures = {
        "serving_default": serving_default,
        "serve_examples": serve_examples,
    }
    # A signature of its own, as TensorFlow Serving gives a lone output without its name.
    if spread:
        module.interval = interval
        signatures["serve_interval"] = serve_interval
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    with files.upload_afterwards(folder) as local:
        tf.saved_model.save(module, local, signatures, options)
        _restore_names(files.Path(local) / GRAPH, {a: n for n, a in arguments.items() if a != n})
        files.save(files.Path(local) / CARD, card)


def _measure_doubt(number_cells: tf.Tensor, card: Card) -> tf.Tensor:
    """Returns [rows, 1]: what an interval gains where a number is far outside its training range.

    That is how far the label would move if it followed that column along a straight line.
    """
    names = card.names(text=False)
    places = [place for place, name in enumerate(names) if name in card.ranges]
    ranges = np.array([card.ranges[names[place]] for place in places]).reshape(-1, 4)
    low, high, far_below, far_above = ranges.T[:, :, None]
    spellings = [card.spellings.get(name, Spelling()) for name in names]
    cells = settle_numbers(number_cells, spellings) if names else number_cells
    cells = tf.gather(cells, np.array(places, "int32"))
    is_far = tf.math.is_finite(cells) & ((cells < far_below) | (cells > far_above))
    beyond = tf.where(is_far, tf.maximum(low - cells, cells - high) / (high - low), 0)
    return tf.reduce_sum(beyond, axis=0)[:, None] * np.float64(LABEL_SPAN * card.label.deviation)


def with_threshold(source: files.Path, target: files.Path, card: Card) -> None:
    """Copies an export, with a card that differs only in its decision."""
    files.copy(source, target)
    model = SavedModel.FromString((source / GRAPH).read_bytes())
    for function in model.meta_graphs[0].graph_def.library.function:
        for node in (node for node in function.node_def if node.name == THRESHOLD):
            node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(card.threshold, tf.float64))
    files.write(target / GRAPH, model.SerializeToString())
    files.save(target / CARD, card)


def _pack_matrix(encoded: dict[str, tf.Tensor], features: Sequence[Feature]) -> tf.Tensor:
    """Packs the features into the model's matrix, with one operation for each run of them."""
    runs: list[list[tf.Tensor]] = []
    for values in (encoded[feature.name] for feature in features):
        if (
            runs
            and values.shape.rank == runs[-1][0].shape.rank == 1
            and values.dtype == runs[-1][0].dtype
        ):
            runs[-1].append(values)
        else:
            runs.append([values])
    blocks = [tf.cast(tf.stack(run, axis=1), tf.float32) for run in runs]
    x = tf.concat([tf.reshape(b, [-1, int(np.prod(b.shape[1:]))]) for b in blocks], axis=1)
    return tf.clip_by_value(tf.where(tf.math.is_nan(x), 0.0, x), *compute_bounds(features))


def _sanitize_name(name: str) -> str:
    """What TensorFlow makes of a keyword argument."""
    plain = re.sub(r"\W", "_", name.lower())
    return plain if plain[:1].isalpha() else f"arg_{plain}"


def name_arguments(names: Sequence[str]) -> dict[str, str]:
    """Each column's own name if TensorFlow can trace with it, else `column_<place>`."""
    uses = Counter(map(_sanitize_name, names))
    return {
        name: name
        if re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII)
        and uses[_sanitize_name(name)] == 1
        and not keyword.iskeyword(name)
        and not name.startswith("column_")
        else f"column_{place}"
        for place, name in enumerate(names)
    }


def _restore_names(path: files.Path, names: dict[str, str]) -> None:
    """Puts the columns' names, such as `class` or `net pay`, in place of their stand-ins."""
    if not names:
        return
    model = SavedModel.FromString(path.read_bytes())
    (graph,) = model.meta_graphs
    for name in set(graph.signature_def) & {"serving_default", "serve_interval"}:
        inputs = graph.signature_def[name].inputs
        tensors = {names.get(key, key): value.SerializeToString() for key, value in inputs.items()}
        inputs.clear()
        for key, tensor in tensors.items():
            inputs[key].ParseFromString(tensor)
    # Python callers get them too, unless TensorFlow would take two of them for the same.
    if len(set(map(_sanitize_name, tensors))) == len(tensors):
        for node in graph.object_graph_def.nodes:
            keywords = node.bare_concrete_function.argument_keywords
            if set(names) <= set(keywords):
                keywords[:] = [names.get(word, word) for word in keywords]
    path.write_bytes(model.SerializeToString())
