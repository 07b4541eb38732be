"""Whole texts, codes, target encodings, near twins and wide tables."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import TREES, examples
from hypothesis import given, settings
from hypothesis import strategies as st

from tabrail.modules.dataset.table import Contract
from tabrail.modules.features import Feature
from tabrail.modules.learning.encodings import Encodings
from tabrail.modules.learning.job import Job
from tabrail.modules.learning.rows import Block, Rows
from tabrail.modules.learning.twins import Twins
from tabrail.modules.preprocessing.codes import find_codes
from tabrail.pipeline import Config, load, run

BY_HASH = {"by": "hash"}
SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=15)


def tickets(rows, seed):
    """The word that matters comes last, and only the pair of a user and a room says the rest."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(120, 3))
    user, room, late, cold = (rng.integers(n, size=rows) for n in (120, 3, 2, 2))
    filler = [" ".join(f"w{n}" for n in rng.integers(300, size=50)) for _ in range(rows)]
    signs = ["".join(rng.choice(list("的一是不了人我在有他这中大来上"), 12)) for _ in range(rows)]
    return pd.DataFrame(
        {
            "text": [f"{a} {'late' if b else 'early'}" for a, b in zip(filler, late, strict=True)],
            "chinese": [a + ("太冷" if b else "好吃") for a, b in zip(signs, cold, strict=True)],
            "user": 1000 + 7 * user,
            "room": [f"r{n}" for n in room],
            "y": 4 * late + 4 * cold + 2 * effects[user, room] + rng.normal(0, 0.3, rows),
        }
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    workspace = tmp_path_factory.mktemp("tickets")
    result = run(tickets(4000, 1), label="y", workspace=workspace, split=BY_HASH, **TREES)
    assert result.status == "pushed", result.reasons
    return load(workspace)


@pytest.mark.parametrize(
    ("column", "word", "other"), [("text", "early", "late"), ("chinese", "好吃", "太冷")]
)
def test_the_last_word_of_a_text_counts(model, column, word, other):
    rows = tickets(200, 2)
    rows = rows[rows[column].str.endswith(word)]
    changed = rows.assign(**{column: rows[column].str.replace(word, other)})
    rise = model.predict(changed, allow_skew=True).prediction - model.predict(rows).prediction
    assert rise.mean() == pytest.approx(4, abs=1)


def test_a_pair_of_a_code_and_a_category_is_learned(model):
    rows = tickets(1000, 2)
    assert (model.predict(rows).prediction - rows.y).std() < 1.3  # Without the pair, over 1.6.


def test_reasons_and_intervals_work_with_prose_and_codes(model):
    rows = tickets(300, 3)
    answers, reasons = model.predict(rows, interval=0.9), model.explain(rows[:5])
    assert rows.y.between(answers.lower, answers.upper).mean() == pytest.approx(0.9, abs=0.07)
    total = reasons.base_value + reasons.filter(like="_effect").sum(axis=1)
    np.testing.assert_allclose(total, answers.prediction[:5], atol=1e-3)


def test_a_code_is_told_from_a_measurement(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(200, size=(5000, 3)), columns=["code", "age", "noise"])
    frame["y"] = rng.normal(size=200)[frame.code] + np.sin(frame.age / 30) + rng.normal(size=5000)
    table, splits = examples(frame, tmp_path, label="y", split=BY_HASH)
    assert find_codes(["code", "age", "noise"], pa.record_batch(splits["train"]), table) == ["code"]


def random_block(seed, places):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(9, size=(400, 2)).astype("float32"), rng.normal(size=400).astype("float32")
    return Block(x, y, np.ones(400, "float32"), places)


PAIRS = np.array([[0, 0], [0, 1]])


@SEEDED
@given(st.integers(0, 2**16), st.integers(0, 399))
def test_an_encoding_never_sees_its_rows_own_label(seed, row):
    rows = random_block(seed, np.random.default_rng(seed).random(400))
    changed = rows._replace(y=rows.y + 9 * (np.arange(400) == row))
    before, after = (Encodings.fit(PAIRS, own, False)[1] for own in (rows, changed))
    assert np.array_equal(before[row], after[row])
    assert not np.array_equal(before, after)


@SEEDED
@given(st.integers(0, 2**16), st.integers(0, 399))
def test_in_time_an_encoding_never_sees_a_later_label(seed, row):
    rows = random_block(seed, np.linspace(0, 1, 400))
    changed = rows._replace(y=rows.y + 9 * (np.arange(400) >= row))
    before, after = (Encodings.fit(PAIRS, own, True)[1] for own in (rows, changed))
    assert np.array_equal(before[: row + 1], after[: row + 1])


def ids(rows=800):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"rank": rng.permutation(rows), "ticket": rng.permutation(rows) + 5000})
    frame["coupon"] = np.where(rng.random(rows) < 0.4, [f"K{n:x}" for n in frame.ticket], None)
    frame["y"] = frame["rank"] / 100 + 5 * frame.coupon.notna() + rng.normal(size=rows)
    return frame.sort_values("y").assign(row_id=range(rows))


def test_an_id_is_kept_if_it_predicts_and_is_not_the_order_of_the_file(tmp_path):
    table, _ = examples(ids(), tmp_path, label="y", split=BY_HASH)
    assert table.usable == ["rank", "coupon"]


def test_a_workspace_keeps_leaving_out_the_ids_that_it_left_out(tmp_path):
    table, _ = examples(ids().assign(x=[0, 1] * 400), tmp_path, Contract(label="y"), label="y")
    assert table.usable == ["x"]


def fit_twins(folder, share_repeated):
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, 99, (1500, 8)).astype("float32"), rng.normal(size=1500).astype("float32")
    again = np.where(rng.random(500) < share_repeated, np.arange(500), 1000 + np.arange(500))
    train, held = (
        Block(x[own], y[own], np.ones(len(own), "float32"), np.zeros(len(own), "float32"))
        for own in (np.arange(1000), again)
    )
    rows = Rows.spool([train], 1000, folder)
    features = [Feature(f"x{n}", "position", (f"x{n}",), 100) for n in range(8)]
    return Twins.fit(Job(features, "regression", [], rows, rows), held, np.zeros((500, 1))), train


def test_a_twin_gets_its_label_where_twins_share_one(tmp_path):
    twins, train = fit_twins(tmp_path, 0.3)
    np.testing.assert_allclose(
        twins(train.x, np.zeros((1000, 1), "float32"))[:, 0], train.y, atol=0.3
    )


def test_twins_are_left_out_where_they_do_not_help(tmp_path):
    assert fit_twins(tmp_path, 0)[0] is None


def test_what_the_features_leave_out_is_said(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1400, 210)).round(2)).add_prefix("x")
    frame["town"] = rng.choice(list("abcdef"), 1400)
    frame["y"] = frame.x3 + frame.x150 + rng.normal(0, 0.3, 1400)
    config = Config(label="y", workspace=tmp_path, columns={"town": {"top_k": 4}}, **TREES)
    result = run(frame, config)
    assert result.metrics["r2"] > 0.85
    assert "of 211 columns were of no use" in result.notes[0]
    assert '"town" has 6 values. The 4 commonest' in result.notes[1]
