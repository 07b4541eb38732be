import functools
import operator
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import examples, plain, shop
from hypothesis import given, settings
from hypothesis import strategies as st

from tabrail.modules import reading
from tabrail.modules.dataset import cleaning, slices, storage
from tabrail.modules.dataset import examples as writing
from tabrail.modules.dataset.canonical import hash_rows
from tabrail.modules.dataset.fingerprints import RowRecord
from tabrail.modules.dataset.ingest import ingest
from tabrail.modules.dataset.sketches import DistinctSketch, QuantileSketch
from tabrail.modules.dataset.table import Contract
from tabrail.modules.errors import InputError
from tabrail.modules.support import files
from tabrail.modules.support.parallel import Beam
from tabrail.pipeline import Config


def side_of(splits, key):
    return {value: name for name, rows in splits.items() for value in rows[key]}


def test_ids_and_constants_are_left_out_but_not_dates_measurements_or_prose(tmp_path):
    frame = shop(600)
    rng = np.random.default_rng(1)
    frame["key"] = [f"k{n}" for n in rng.permutation(600)]
    frame["epoch"] = 1_700_000_000 + np.arange(600) * 7
    frame["price"] = rng.choice(5_000_000, 600, replace=False)
    frame["stamp"] = pd.date_range("2024-01-01", periods=600, freq="h").astype(str)
    frame["yyyymmdd"] = pd.date_range("2024-01-01", periods=600).strftime("%Y%m%d").astype(int)
    frame["void"] = None
    table, _ = examples(frame, tmp_path, label="bought")
    assert table.left_out == {
        "row": "id-like",
        "key": "id-like",
        "shop": "constant",
        "void": "empty",
    }


@pytest.mark.parametrize(
    "values, task, names",
    [
        (["yes", "No", "YES", "yes"], "binary", ["No", "yes"]),
        (["ok", "ok", "ok", "fraud"], "binary", ["ok", "fraud"]),
        (["1.0", "0.0", "1.0", "1"], "binary", ["0.0", "1.0"]),
        (["10", "9", "2", "2"], "multiclass", ["2", "9", "10"]),
        (["0.5", "1.5", "2", "7"], "regression", []),
    ],
)
def test_the_task_is_inferred_and_classes_keep_their_spelling(tmp_path, values, task, names):
    table, _ = examples(plain(200).assign(y=values * 50), tmp_path, label="Y")
    assert (table.label.task, table.label.class_names) == (task, names)


def test_a_label_that_does_not_fit_is_refused(tmp_path):
    with pytest.raises(InputError, match="two classes"):
        examples(plain(), tmp_path, label="c", task="binary")
    with pytest.raises(InputError, match="needs numbers"):
        examples(plain(), tmp_path, label="c", task="regression")
    with pytest.raises(InputError, match="limit is 1,000 classes"):
        examples(plain(3000), tmp_path, label="a", task="multiclass")


def test_rows_keep_their_side_whatever_else_changes(tmp_path):
    frame = plain(2000).drop_duplicates("a").assign(index=lambda f: range(len(f)))
    table, splits = examples(frame, tmp_path / "1", label="y")
    assert table.rows["train"] / len(frame) == pytest.approx(0.8, abs=0.03)
    changed = pd.concat([frame, plain(500, seed=1).assign(a=lambda f: f.a + 100)]).iloc[::-1]
    changed = changed.assign(index=np.arange(len(changed)) + 7, new=changed.a * 2, y=1 - changed.y)
    changed["c"], changed["b"] = changed.c.str.upper(), changed.b.astype(float)
    _, again = examples(changed, tmp_path / "2", Contract(split=table.split), label="y")
    assert side_of(splits, "a").items() <= side_of(again, "a").items()


def test_row_order_changes_nothing_and_files_come_out_shuffled(tmp_path):
    frame = plain()
    _, splits = examples(frame, tmp_path / "1", label="y")
    _, again = examples(frame.sort_values("y"), tmp_path / "2", label="y")
    pd.testing.assert_frame_equal(splits["train"], again["train"])
    assert again["train"].y[:200].mean() == pytest.approx(frame.y.mean(), abs=0.1)


def test_stored_splits_keep_their_meaning():
    rows = pa.record_batch({"n": [3, None], "t": ["köln", None]})
    assert hash_rows(rows, ["n", "t"]).tolist() == [11760474551018991554, 12688956112216920528]


def test_copies_stay_on_one_side(tmp_path):
    _, splits = examples(pd.concat([plain(), plain()]), tmp_path, label="y")
    assert not any(len(splits["train"].merge(splits[other])) for other in ("eval", "test"))


def test_a_table_of_few_distinct_rows_splits_fairly(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "FILE_ROWS", 10_000)
    frame = pd.DataFrame(
        np.random.default_rng(0).choice(["yes", "no"], (150_000, 4)), columns=list("abcy")
    )
    table, splits = examples(frame, tmp_path, label="y")
    assert table.split.by == "copies"
    assert list(table.rows.values()) == pytest.approx([120_000, 15_000, 15_000], rel=0.01)
    assert len(splits["test"].drop_duplicates()) == 16


def test_split_by_group_and_by_time_with_any_shares(tmp_path):
    frame = plain(3000).assign(
        user=lambda f: np.arange(len(f)) % 300, at=lambda f: np.arange(len(f)) * 0.5
    )
    shares = {"train": 6, "eval": 2, "test": 2}
    _, groups = examples(
        frame, tmp_path / "1", label="y", split={"by": "group", "column": "user", **shares}
    )
    assert sum(rows.user.nunique() for rows in groups.values()) == 300
    table, times = examples(
        frame, tmp_path / "2", label="y", split={"by": "time", "column": "at", **shares}
    )
    assert list(table.rows.values()) == [1800, 600, 600]
    assert [rows["at"].min() for rows in times.values()] == [0, 900, 1200]


def test_without_fingerprints_the_split_rule_tells_which_rows_were_learned(tmp_path):
    old, old_splits = examples(plain(3000), tmp_path / "1", label="y")
    _, splits = examples(
        plain(3000), tmp_path / "2", label="y", split={"train": 5, "eval": 1, "test": 4}
    )
    seen = RowRecord(old, None).recognise(pa.record_batch(splits["test"]), may_be_old=True)
    shared = splits["test"][~seen.learned]
    assert sorted(shared.a) == sorted(old_splits["test"].a)


def test_cleaning_is_counted(tmp_path):
    frame = plain(1000)
    frame.loc[:39, "a"] = 1000 + np.arange(40)
    frame = pd.concat([frame, frame[100:130]], ignore_index=True).astype({"y": float})
    frame.loc[50:54, "y"] = None
    asked = {
        "drop_duplicates": True,
        "keep_if": {"c": {"none_of": ["Z"]}, "b": {"min": 5}},
        "drop_outliers": {"a": 3},
    }
    table, splits = examples(frame, tmp_path, label="y", cleaning=asked)
    labelled = frame.dropna()
    kept = labelled[(labelled.c != "z") & (labelled.b >= 5)]
    far_elsewhere = sum((splits[name].a > 100).sum() for name in ("eval", "test"))
    assert table.cleaned == {
        "rows without a label": 5,
        "rows that fail keep_if": len(labelled) - len(kept),
        "duplicate rows": kept.duplicated().sum(),
        "outliers in train": (kept.a > 100).sum() - far_elsewhere,
    }
    assert splits["train"].a.max() < 100
    assert far_elsewhere


def test_gaps_are_interpolated_along_a_column():
    rows = pa.record_batch(
        {"year": [1, 2, 3, 4, 6, 7, 9], "salary": [8.0, 11, None, 17, None, 26, None]}
    )
    line = cleaning.connect_points(cleaning.collect_known_points(rows, "salary", "year"))
    filled = cleaning.interpolate_gaps(rows["salary"], rows["year"], line)
    assert filled.to_pylist() == [8, 11, 14, 17, 23, 26, None]


def test_only_train_is_interpolated(tmp_path):
    frame = plain().assign(salary=lambda f: (3 * f.b + 5).where(f.index % 5 > 0))
    table, splits = examples(frame, tmp_path, label="y", cleaning={"interpolate": {"salary": "b"}})
    assert splits["train"].salary.equals(3.0 * splits["train"].b + 5)
    assert splits["test"].salary.isna().any()
    assert table.cleaned['gaps filled in "salary"'] > 100


def test_slices_by_column_cross_value_and_range(tmp_path):
    table, splits = examples(plain(), tmp_path, label="y")
    rows = splits["train"]
    specs = [
        slices.resolve_axes(spec, table) for spec in ("C", ["c", "y"], {"c": "X", "b": ["7"]}, "a")
    ]
    found = {key: len(picked) for key, picked in slices.slice_rows(pa.record_batch(rows), specs)}
    assert found[("c", "x"),] == (rows.c == "x").sum()
    assert found[("c", "z"), ("y", "1")] == ((rows.c == "z") & (rows.y == 1)).sum()
    assert found[("c", "x"), ("b", "7")] == ((rows.c == "x") & (rows.b == 7)).sum()
    assert [n for key, n in found.items() if key[0][0] == "a"] == pytest.approx(
        [len(rows) / 5] * 5, rel=0.2
    )
    assert len(found) == 3 + 6 + 1 + 5


@settings(derandomize=True, deadline=None, database=None, max_examples=20)
@given(st.integers(1, 30_000), st.integers(1, 7), st.sampled_from([0, 1.7e9]))
def test_tallies_do_not_depend_on_batching(rows, pieces, offset):
    values = np.random.default_rng(rows).normal(offset, 1000, rows)
    parts = np.array_split(np.sort(values), pieces)[::-1]
    whole, merged = (
        QuantileSketch.of(values),
        functools.reduce(operator.add, map(QuantileSketch.of, parts)),
    )
    assert np.array_equal(whole.values, merged.values)
    assert np.array_equal(whole.counts, merged.counts)
    assert list(merged.quantiles([0, 1])) == [values.min(), values.max()]
    assert (values <= merged.quantiles(0.5)).mean() == pytest.approx(0.5, abs=0.01 + 1 / rows)
    hashes = hash_rows(pa.record_batch({"v": values}), ["v"])
    distinct = functools.reduce(
        operator.add, map(DistinctSketch.of, np.array_split(hashes, pieces))
    )
    assert distinct.estimate == pytest.approx(rows, rel=0.05)


def test_fences_and_label_scaling_come_from_train_alone(tmp_path):
    frame = plain().assign(at=range(1000), y=lambda f: f.a)
    frame.loc[700:, ["a", "y"]] += 1000
    frame.loc[0, "a"] = 100
    asked = {"split": {"by": "time", "column": "at", "train": 4, "eval": 3, "test": 3}}
    table, splits = examples(
        frame, tmp_path, label="y", cleaning={"drop_outliers": {"a": 3}}, **asked
    )
    assert table.cleaned == {"outliers in train": 1}
    assert [table.label.mean, table.label.deviation] == pytest.approx(
        [splits["train"].y.mean(), splits["train"].y.std(ddof=0)]
    )


@pytest.mark.parametrize("name", ["a", "y"])
def test_a_huge_number_is_refused_with_its_place_unless_it_means_missing(tmp_path, name):
    frame = plain().assign(y=lambda f: f.a * 2)
    frame.loc[6, name] = -1e308
    with pytest.raises(InputError, match=f'row 7: column "{name}" holds "-1e\\+308"'):
        examples(frame, tmp_path, label="y")
    table, _ = examples(frame, tmp_path, label="y", input={"missing_values": ["-1e308"]})
    assert table.summaries[name].present == 999


def test_a_positive_class_needs_a_binary_label(tmp_path):
    with pytest.raises(InputError, match="positive_class has no effect"):
        examples(plain(), tmp_path, label="c", positive_class="x")


def test_examples_are_written_and_read_through_a_uri():
    table, folder = plain(200), f"memory://{uuid.uuid4().hex}"
    files.write(files.Path(f"{folder}/in/d.csv"), table.to_csv(index=False))
    config, beam = Config(label="y"), Beam([], f"{folder}/scratch")
    ingested = ingest(
        reading.plan_data(f"{folder}/in/*.csv", config.input), config, Contract(), beam
    )
    rows = writing.write_examples(ingested, config, folder, beam).rows
    assert len(next(storage.read(f"{folder}/Split-test/00000.parquet"))) == rows["test"] > 0
