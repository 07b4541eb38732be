"""The built-in `preprocessing_fn`. Columns of a kind are packed, to keep the graph small."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ..features import KEYS, Feature
from . import numbers, texts
from .analysis import Analyze, Question, as_analyzer
from .plan import Plan

CROSS_BUCKETS = 10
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
    features = encode(inputs, plan, as_analyzer)
    return {feature.name: values for feature, values in features.items()} | carried


def encode(inputs: Mapping[str, Any], plan: Plan, analyze: Analyze) -> dict[Feature, tf.Tensor]:
    """Each feature with its values. Sizes are lower bounds: see `settled`."""
    return _Encoder({name: _cells(inputs[name]) for name in plan.encoded}, plan, analyze).features


def _cells(column: Any) -> tf.Tensor:
    """Returns a column as float64 or string [rows], also from the lists that tf.Example gives."""
    if isinstance(column, tf.RaggedTensor):
        column = column.to_sparse()
    if column.dtype not in (tf.string, tf.float64):
        column = tf.cast(column, tf.float64)
    if isinstance(column, tf.SparseTensor):
        column = tf.SparseTensor(column.indices, column.values, [column.dense_shape[0], 1])
        column = tf.sparse.to_dense(column, "" if column.dtype == tf.string else np.float64("nan"))
    return column if column.shape.rank == 1 else tf.reshape(column, [-1])


class _Encoder:
    def __init__(self, cells: dict[str, tf.Tensor], plan: Plan, analyze: Analyze) -> None:
        self.plan, self.cells, self.features = plan, dict(cells), dict[Feature, tf.Tensor]()
        self.rows = tf.shape(next(iter(cells.values())))[0]
        self.crossed = {name for cross in plan.crosses for name in cross.columns}
        self.taken = set(plan.carry)
        series = self._series(analyze)
        categories = [name for name in plan.names("text") if self._has_vocabulary(name)]
        matrix = self._stack(list(series.values()), tf.float64)
        spelled = [self.cells[name] for name in categories]
        spelled += [texts.spell_codes(self.cells[name]) for name in plan.codes]
        categories += plan.codes
        hashes = texts.column_hashes(self._stack(spelled, tf.string))
        counts = {
            options.buckets for options in plan.options.values() if isinstance(options.buckets, int)
        }
        counts |= {CROSS_BUCKETS} if self.crossed else set()
        self.shares = sorted({0.0, 1.0, *(i / count for count in counts for i in range(count))})
        vocabularies = [plan.of(name) for name in categories]
        times = plan.names("datetime")
        question = Question("columns", self.shares, vocabularies, len(times))
        self.analysis = analyze(question, matrix, hashes)
        if times:
            self._add_time_parts(times)
        if series:
            places = tf.unstack(numbers.positions(matrix, self.analysis.edges))
            for row, (name, values) in enumerate(series.items()):
                self._add_number(name, row, values, places[row])
        slots = texts.indices(hashes, self.analysis, [item.oov_buckets for item in vocabularies])
        indexed = dict(
            zip(categories, tf.unstack(slots, len(categories)) if categories else [], strict=True)
        )
        for name in plan.names("text"):
            self._add_text(name, indexed.get(name))
        for name in plan.codes:
            self._add([name], "code", indexed[name], kind="category", size=2)
        for name, text in zip(categories, spelled, strict=True):
            if name in plan.keyed:
                self._add([name], "", texts.hashed(text, KEYS - 1), kind="key")
        for name, part in plan.periods:
            key = numbers.number_periods(self.cells[name], *numbers.PERIODS[part])
            self._add([name], f"{part}_key", key, kind="key")
        for cross in plan.crosses:
            joined = tf.strings.join([self.cells[name] for name in cross.columns], "\x1f")
            slot = texts.hashed(joined, cross.hash_buckets)
            self._add(cross.columns, "cross", slot, kind="category", size=cross.hash_buckets + 1)

    def _stack(self, columns: list[tf.Tensor], dtype: tf.DType) -> tf.Tensor:
        """Stacks columns into a tensor [columns, rows], even if there are none."""
        return (
            tf.stack(columns)
            if columns
            else tf.ensure_shape(tf.zeros([0, self.rows], dtype), [0, None])
        )

    def _add(self, columns: list[str], part: str, values: tf.Tensor, **facts: Any) -> None:
        name = re.sub(r"\W+", "_", "_".join(columns), flags=re.ASCII).strip("_") or "column"
        name = f"{name}.{part or facts['kind']}"
        name = f"{name}.{len(self.features)}" if name in self.taken else name
        self.taken.add(name)
        facts["timeline"] = columns == [self.plan.time] and not facts.get("cyclic")
        if part != "missing":
            facts["monotone"] = {"up": 1, "down": -1, None: 0}[self.plan.of(columns[0]).monotone]
        self.features[Feature(name, columns=tuple(columns), **facts)] = values

    def _has_vocabulary(self, name: str) -> bool:
        options = self.plan.of(name)
        return options.encoding not in ("hash", "words") and not options.levels

    def _series(self, analyze: Analyze) -> dict[str, tf.Tensor]:
        """Every float64 column, ready for analysis."""
        plan, raw = self.plan, dict[str, dict]()
        if early := [
            name for name in plan.names("number") if numbers.needs_raw_analysis(plan.of(name))
        ]:
            shares = sorted(
                {0.5, *(share for n in early for share in plan.of(n).clip_quantiles or ())}
            )
            matrix = tf.stack([self.cells[name] for name in early])
            found = analyze(Question("raw", shares), matrix, self._stack([], tf.int64))
            for row, name in enumerate(early):
                raw[name] = dict(zip(shares, tf.unstack(found.quantiles[row]), strict=True))
                raw[name] |= {"mean": found.mean[row], "median": raw[name][0.5]}
        names = [*plan.names("number"), *plan.names("datetime")]
        return {
            name: numbers.prepared(self.cells[name], plan.of(name), raw.get(name, {}))
            for name in names
        }

    def _add_time_parts(self, names: list[str]) -> None:
        parts = numbers.time_parts(tf.stack([self.cells[name] for name in names]))
        for (part, size), values in zip(numbers.TIME_PARTS.items(), parts, strict=True):
            for name, place in zip(names, tf.unstack(values), strict=True):
                if name != self.plan.time or part not in self.plan.unlearnable_parts:
                    self._add([name], part, place, kind="position", size=size, cyclic=True)

    def _add_number(self, name: str, row: int, values: tf.Tensor, place: tf.Tensor) -> None:
        options, analysis = self.plan.of(name), self.analysis

        def buckets(asked: int | list[float]) -> tf.Tensor:
            if isinstance(asked, list):
                return numbers.bucketed(values, tf.constant(asked, tf.float64))
            shares = [self.shares.index(i / asked) for i in range(1, asked)]
            # A quantile is the last value of its bucket, so the next bucket starts just above it.
            tops = tf.gather(analysis.quantiles[row], shares)
            return numbers.bucketed(values, tf.math.nextafter(tops, np.float64("inf")))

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
            self._add([name], options.scale, numbers.scaled(values, *by, mean), kind="dense")
        elif options.buckets:
            size = options.buckets if isinstance(options.buckets, int) else len(options.buckets) + 1
            self._add([name], "bucket", buckets(options.buckets), kind="position", size=size)
        else:
            self._add([name], "", place, kind="position")
            if self.plan.lines and self.plan.kinds[name] == "number":
                mean = analysis.mean[row]
                score = numbers.scaled(values, mean, analysis.deviation[row], mean)
                self._add([name], "line", tf.clip_by_value(score, -REACH, REACH), kind="dense")
        if name in self.crossed:
            self.cells[name] = tf.as_string(buckets(options.buckets or CROSS_BUCKETS))

    def _add_text(self, name: str, index: tf.Tensor | None) -> None:
        options, cells = self.plan.of(name), self.cells[name]
        slots = options.hash_buckets + 1
        if options.levels:
            level = texts.ordered(cells, options.levels)
            self._add([name], "level", level, kind="position", size=len(options.levels))
        elif options.encoding == "words":
            bag = texts.words(cells, options.words, options.hash_buckets)
            self._add([name], "words", bag, kind="bag", size=slots, width=options.words)
        elif options.encoding == "hash":
            self._add(
                [name],
                "hash",
                texts.hashed(cells, options.hash_buckets),
                kind="category",
                size=slots,
            )
        elif options.encoding == "one_hot":
            width = 1 + options.oov_buckets + options.top_k
            self._add([name], "one_hot", tf.one_hot(index, width), kind="dense", width=width)
        else:
            self._add([name], "", index, kind="category", size=1 + options.oov_buckets)
