"""The built-in `preprocessing_fn`. Columns of a kind are packed, to keep the graph small."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ..features import KEYS, Feature
from . import numbers, texts
from .analysis import Analysis, as_analyzer
from .plan import Plan
from .questions import COLUMNS, CROSS_BUCKETS, Analyses, Cells, list_questions

REACH = 5  # In standard deviations: how far a straight line is followed.


@tf.autograph.experimental.do_not_convert
def preprocessing_fn(
    inputs: Mapping[str, Any], custom_config: Mapping[str, Any] | None = None
) -> dict[str, tf.Tensor]:
    """Encodes canonical columns, for tabrail's Transform or the stock one.

    `custom_config` is a `Plan` as a dict. Without it, every input is a number or a category.
    """
    kinds = {
        name: "text" if cells.dtype == tf.string else "number" for name, cells in inputs.items()
    }
    plan = Plan.model_validate(custom_config or {"kinds": kinds})
    carried = {name: inputs[name] for name in plan.carry if name in inputs}
    cells, analyses = Cells(inputs, plan), dict[str, Analysis]()
    for name, question in list_questions(plan).items():
        analyses[name] = as_analyzer(question, *cells.gather_inputs(question, analyses))
    features = encode(cells, analyses)
    return {feature.name: values for feature, values in features.items()} | carried


def encode(cells: Cells, analyses: Analyses) -> dict[Feature, tf.Tensor]:
    """Returns each feature with its values. A category's size is settled later, by the data."""
    return _Encoder(cells, analyses).features


class _Encoder:
    def __init__(self, cells: Cells, analyses: Analyses) -> None:
        self.plan = plan = cells.plan
        self.cells, self.features = dict(cells.columns), dict[Feature, tf.Tensor]()
        self.crossed = {name for cross in plan.crosses for name in cross.columns}
        self.taken = set(plan.carry)
        question = list_questions(plan)[COLUMNS]
        self.analysis, self.shares = analyses[COLUMNS], question.shares
        if times := plan.names("datetime"):
            self._add_time_parts(times)
        if prepared := cells.prepare_numbers(analyses):
            matrix = tf.stack(list(prepared.values()))
            places = tf.unstack(numbers.compute_positions(matrix, self.analysis.edges))
            for row, (name, values) in enumerate(prepared.items()):
                self._add_number(name, row, values, places[row])
        spelled, indexed = cells.spell_categories(), {}
        if spelled:
            hashes = texts.hash_columns(tf.stack(list(spelled.values())))
            unseen = [options.oov_buckets for options in question.vocabularies]
            slots = tf.unstack(texts.look_up_slots(hashes, self.analysis, unseen), len(spelled))
            indexed = dict(zip(spelled, slots, strict=True))
        for name in plan.names("text"):
            self._add_text(name, indexed.get(name))
        for name in plan.codes:
            self._add([name], "code", indexed[name], kind="category", size=2)
        for name, text in spelled.items():
            if name in plan.keyed:
                self._add([name], "", texts.hash_into_slots(text, KEYS - 1), kind="key")
        for name, part in plan.periods:
            key = numbers.number_periods(self.cells[name], *numbers.PERIODS[part])
            self._add([name], f"{part}_key", key, kind="key")
        for cross in plan.crosses:
            joined = tf.strings.join([self.cells[name] for name in cross.columns], "\x1f")
            slot = texts.hash_into_slots(joined, cross.hash_buckets)
            self._add(cross.columns, "cross", slot, kind="category", size=cross.hash_buckets + 1)

    def _add(self, columns: list[str], part: str, values: tf.Tensor, **facts: Any) -> None:
        name = re.sub(r"\W+", "_", "_".join(columns), flags=re.ASCII).strip("_") or "column"
        name = f"{name}.{part or facts['kind']}"
        name = f"{name}.{len(self.features)}" if name in self.taken else name
        self.taken.add(name)
        facts["timeline"] = columns == [self.plan.time] and not facts.get("cyclic")
        if part != "missing":
            facts["monotone"] = {"up": 1, "down": -1, None: 0}[self.plan.of(columns[0]).monotone]
        self.features[Feature(name, columns=tuple(columns), **facts)] = values

    def _add_time_parts(self, names: list[str]) -> None:
        parts = numbers.split_times(tf.stack([self.cells[name] for name in names]))
        for (part, size), values in zip(numbers.TIME_PARTS.items(), parts, strict=True):
            for name, place in zip(names, tf.unstack(values), strict=True):
                if name != self.plan.time or part not in self.plan.unlearnable_parts:
                    self._add([name], part, place, kind="position", size=size, cyclic=True)

    def _add_number(self, name: str, row: int, values: tf.Tensor, place: tf.Tensor) -> None:
        options, analysis = self.plan.of(name), self.analysis

        def buckets(asked: int | list[float]) -> tf.Tensor:
            if isinstance(asked, list):
                return numbers.assign_buckets(values, tf.constant(asked, tf.float64))
            shares = [self.shares.index(i / asked) for i in range(1, asked)]
            # A quantile is the last value of its bucket, so the next bucket starts just above it.
            tops = tf.gather(analysis.quantiles[row], shares)
            return numbers.assign_buckets(values, tf.math.nextafter(tops, np.float64("inf")))

        if options.missing_flag:
            self._add(
                [name],
                "missing",
                tf.cast(tf.math.is_nan(self.cells[name]), tf.float32),
                kind="dense",
            )
        if options.scale:
            mean, low, high = (
                analysis.mean[row],
                analysis.quantiles[row, 0],
                analysis.quantiles[row, -1],
            )
            by = (
                (mean, analysis.deviation[row]) if options.scale == "z_score" else (low, high - low)
            )
            self._add([name], options.scale, numbers.scale_numbers(values, *by, mean), kind="dense")
        elif options.buckets:
            size = options.buckets if isinstance(options.buckets, int) else len(options.buckets) + 1
            self._add([name], "bucket", buckets(options.buckets), kind="position", size=size)
        else:
            self._add([name], "", place, kind="position")
            if self.plan.lines and self.plan.kinds[name] == "number":
                mean = analysis.mean[row]
                score = numbers.scale_numbers(values, mean, analysis.deviation[row], mean)
                self._add([name], "line", tf.clip_by_value(score, -REACH, REACH), kind="dense")
        if name in self.crossed:
            self.cells[name] = tf.as_string(buckets(options.buckets or CROSS_BUCKETS))

    def _add_text(self, name: str, index: tf.Tensor | None) -> None:
        options, cells = self.plan.of(name), self.cells[name]
        slots = options.hash_buckets + 1
        if options.levels:
            level = texts.rank_levels(cells, options.levels)
            self._add([name], "level", level, kind="position", size=len(options.levels))
        elif options.encoding == "words":
            bag = texts.hash_words(cells, options.words, options.hash_buckets)
            self._add([name], "words", bag, kind="bag", size=slots, width=options.words)
        elif options.encoding == "hash":
            self._add(
                [name],
                "hash",
                texts.hash_into_slots(cells, options.hash_buckets),
                kind="category",
                size=slots,
            )
        elif options.encoding == "one_hot":
            width = 1 + options.oov_buckets + options.top_k
            self._add([name], "one_hot", tf.one_hot(index, width), kind="dense", width=width)
        else:
            self._add([name], "", index, kind="category", size=1 + options.oov_buckets)
