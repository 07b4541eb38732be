"""Which rows a model has seen: keys, groups, copies, corrected labels and weights."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import TREES, examples, plain
from sklearn.metrics import log_loss

from tabrail.modules.dataset.canonical import make_canonical
from tabrail.modules.dataset.fingerprints import RowRecord
from tabrail.modules.errors import InputError
from tabrail.pipeline import load, run


def customers(ids, seed=0):
    rows = plain(len(ids), seed).assign(customer=ids)
    return rows.assign(tenure=np.random.default_rng(seed).integers(30, 3000, len(ids)) * 1.5)


def recognise(frame, later, folder, **settings):
    """Returns the table of `frame`, and what its record knows of the `later` rows."""
    table, _ = examples(frame, folder, label="y", **settings)
    rows = make_canonical(pa.record_batch(later), table.spellings)
    return table, RowRecord(table, f"{folder}/fingerprints").recognise(rows)


NAMES = [f"C{number:05}" for number in range(2000)]


@pytest.mark.parametrize("ids", [NAMES, range(2000), range(70_000, 72_000)], ids=type)
def test_a_row_is_known_by_its_id_when_its_cells_have_changed(tmp_path, ids):
    frame = customers(ids)
    table, seen = recognise(frame, frame.assign(tenure=frame.tenure + 30), tmp_path)
    assert table.key == ["customer"]
    assert seen.learned.sum() == 2000 - table.rows["test"]
    assert not seen.cells.any()


@pytest.mark.parametrize("ids", [NAMES, range(2000)], ids=type)
def test_a_row_number_that_starts_again_is_no_key(tmp_path, ids):
    _, seen = recognise(customers(ids), customers(ids, seed=1), tmp_path)
    assert not seen.learned.any()


def test_a_key_may_have_several_columns(tmp_path):
    frame = customers([f"C{n // 4}" for n in range(2000)]).assign(contract=np.arange(2000) % 4)
    later = frame.assign(tenure=frame.tenure + 30)
    table, seen = recognise(frame, later, tmp_path, key=["Customer", "contract"])
    assert seen.learned.sum() == 2000 - table.rows["test"]
    with pytest.raises(InputError, match='key: the data has no column "client"'):
        examples(frame, tmp_path, label="y", key="client")


def test_a_new_snapshot_of_the_same_customers_is_compared_on_all_its_test_rows(tmp_path):
    frame = customers(NAMES)
    first = run(frame, label="y", workspace=tmp_path, **TREES)
    later = frame.assign(tenure=frame.tenure + 30)
    assert load(tmp_path).evaluate(later).rows == first.rows["test"]
    second = run(later, label="y", workspace=tmp_path, **TREES)
    assert (second.status, second.evaluation.comparison.rows) == ("pushed", first.rows["test"])


@pytest.mark.parametrize("share", [0.01, 0.3])
def test_corrected_labels_are_no_new_file(tmp_path, share):
    frame = plain(3000)
    run(frame, label="y", workspace=tmp_path, **TREES)
    frame.loc[frame[frame.y == 0].sample(frac=share, random_state=0).index, "y"] = 1
    assert run(frame, label="y", workspace=tmp_path, **TREES).status == "pushed"


def test_a_baseline_is_not_scored_on_groups_that_it_has_learned(tmp_path):
    rng, who = np.random.default_rng(0), np.arange(6000) // 8
    size, ill = rng.normal(size=(2, 750))
    frame = pd.DataFrame({"who": [f"P{n}" for n in who], "pulse": rng.normal(size=6000).round(2)})
    frame = frame.assign(size=size[who].round(2), y=(size + ill / 2 > 0)[who])
    given = {"label": "y", "workspace": tmp_path, **TREES}
    run(frame[:3000], split={"by": "hash"}, **given)
    by_person = {"split": {"by": "group", "column": "who"}, "release": {"approval": "manual"}}
    same = run(frame[:3000], **by_person, **given)
    assert "there are 0 test rows in groups that are new to it" in same.evaluation.rules[-1].message
    assert same.status == "held"
    more = run(
        frame, **by_person, **given, validation={"severity": {"unknown_categories": "report"}}
    )
    test = pd.read_parquet(f"{more.uri('CsvExampleGen', 'examples')}/Split-test")
    assert more.evaluation.comparison.rows == (test.who.str[1:].astype(int) >= 375).sum()


@pytest.mark.parametrize("distinct, copies", [(250, 8), (60, 40), (2000, 3)])
def test_copies_of_a_row_stay_on_one_side(tmp_path, distinct, copies):
    frame = pd.concat([plain(distinct)] * copies).assign(id=lambda f: np.arange(len(f)) + 5000)
    _, splits = examples(frame, tmp_path, label="y")
    assert splits["train"].merge(splits["test"], on=list("abc")).empty


def test_copies_of_rows_with_random_labels_are_not_pushed(tmp_path):
    frame = pd.concat([plain(250).assign(y=plain(250, seed=1).y)] * 8)
    assert run(frame, label="y", workspace=tmp_path, **TREES).status == "not_blessed"


def test_rows_that_are_equal_by_chance_are_dealt_out(tmp_path):
    products = plain(100).drop(columns="y").sample(5000, replace=True, random_state=0)
    frame = products.assign(y=np.random.default_rng(0).normal(products.a).round(2))
    assert examples(frame, tmp_path, label="y")[0].split.by == "copies"


def test_sampling_weights_give_the_figures_of_the_whole_population(tmp_path):
    rng = np.random.default_rng(0)
    whole = pd.DataFrame(rng.normal(size=(80_000, 2)).round(3), columns=["a", "b"])
    whole["y"] = (1.2 * whole.a - whole.b - 4 + rng.logistic(size=len(whole)) > 0) * 1
    sampled = whole[(whole.y == 1) | (rng.random(len(whole)) < 0.05)]
    sampled = sampled.assign(w=np.where(sampled.y, 1, 20))
    result = run(sampled, label="y", weight="w", workspace=tmp_path, **TREES)
    assert (result.status, result.findings) == ("pushed", [])
    found = result.evaluation.slices[0].metrics["log_loss"]
    assert found.low < log_loss(whole.y, result.predict(whole).probability_1) < found.high


def test_weights_count_in_the_intervals(tmp_path):
    """The heavy rows are the noisy ones, and no column tells them apart."""
    rng, frame = np.random.default_rng(0), plain(6000)
    frame["w"] = rng.choice([1, 30], 6000, p=[0.7, 0.3])
    frame["y"] = 3 * frame.a + rng.normal(0, np.where(frame.w > 1, 2, 0.1))
    run(frame[:4000], label="y", weight="w", workspace=tmp_path, **TREES)
    later = frame[4000:]
    found = load(tmp_path).predict(later, interval=0.9)
    covered = np.average(later.y.between(found.lower, found.upper), weights=later.w)
    assert covered == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize("rows, least", [(60, 12), (200, 30), (450, 30)])
def test_a_small_table_gets_enough_test_rows(tmp_path, rows, least):
    assert examples(plain(rows), tmp_path, label="y")[0].rows["test"] >= least
