"""Serialized tf.Examples to canonical cells, inside a graph."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf


def parse_examples(
    serialized: tf.Tensor, numbers: Sequence[str], texts: Sequence[str]
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns float64 cells [numbers, rows] and string cells [texts, rows].

    An absent or empty feature is missing.

    `tf.io.parse_example` would fix each feature's type, and a float list is only float32. Here a
    number may come as an int64, as a float, or as decimal digits in bytes, which lose nothing.
    """
    rows = tf.size(serialized)
    (features,) = _decode_first_values(serialized, "Example", {"features": tf.string})
    counts, (entries,) = tf.io.decode_proto(
        features, "tensorflow.Features", ["feature"], [tf.string]
    )
    filled = tf.sequence_mask(counts[:, 0], tf.shape(entries)[1])
    row_of = tf.cast(tf.where(filled)[:, 0], tf.int32)
    fields = {"key": tf.string, "value": tf.string}
    keys, values = _decode_first_values(
        tf.boolean_mask(entries, filled), "Features.FeatureEntry", fields
    )
    kinds = dict.fromkeys(["bytes_list", "float_list", "int64_list"], tf.string)
    as_bytes, as_float, as_int = _decode_first_values(values, "Feature", kinds)
    (text,) = _decode_first_values(as_bytes, "BytesList", {"value": tf.string})
    (real,) = _decode_first_values(as_float, "FloatList", {"value": tf.float64})
    (whole,) = _decode_first_values(as_int, "Int64List", {"value": tf.int64})

    names = [*numbers, *texts]
    hashes = tf.strings.to_hash_bucket_fast(names, 2**62)
    order = tf.argsort(hashes)
    found = tf.searchsorted(tf.gather(hashes, order), tf.strings.to_hash_bucket_fast(keys, 2**62))
    column_of = tf.gather(order, tf.minimum(found, len(names) - 1))
    wanted = tf.equal(tf.gather(names, column_of), keys)
    is_number = column_of < len(numbers)

    has_text, has_real, has_whole = (tf.not_equal(item, "") for item in (text, as_float, as_int))
    spelled = tf.strings.to_number(tf.where(wanted & is_number & has_text, text, "nan"), tf.float64)
    number = tf.where(has_whole, tf.cast(whole, tf.float64), tf.where(has_real, real, spelled))
    text = tf.where(has_real & ~tf.math.is_nan(real), tf.as_string(real), text)
    text = tf.where(has_whole, tf.as_string(whole), text)
    places = tf.boolean_mask(tf.stack([column_of, row_of], axis=1), wanted)
    entry = tf.scatter_nd(
        places, tf.boolean_mask(tf.range(tf.size(keys)) + 1, wanted), [len(names), rows]
    )
    return (
        tf.gather(tf.concat([[np.float64("nan")], number], 0), entry[: len(numbers)]),
        tf.gather(tf.concat([[""], text], 0), entry[len(numbers) :]),
    )


def _decode_first_values(
    messages: tf.Tensor, kind: str, fields: dict[str, tf.DType]
) -> list[tf.Tensor]:
    """The first value of each field, or its default."""
    _, values = tf.io.decode_proto(
        messages, f"tensorflow.{kind}", list(fields), list(fields.values())
    )
    return [value[:, 0] for value in values]
