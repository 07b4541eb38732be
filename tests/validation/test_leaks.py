"""A column that gives the label away stops the run, and a strong honest one does not."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import TREES, examples

from tabrail.modules.registry.accepting import accept
from tabrail.modules.validation.leaks import find_leaks
from tabrail.pipeline import Config, run

ROWS = 3000


def loans(seed=0, rows=ROWS):
    rng = np.random.default_rng(seed)
    score, area = rng.normal(size=rows).round(3), rng.uniform(30, 150, rows).round(1)
    return pd.DataFrame(
        {
            "score": score,
            "area": area,
            "bad": (rng.random(rows) < 1 / (1 + np.exp(2 + 1.5 * score))) * 1,
            "price": (3 * area + rng.normal(0, 40, rows)).round(),
        }
    )


def some(share):
    return np.random.default_rng(1).random(ROWS) < share


AMOUNTS = np.random.default_rng(2).uniform(100, 3000, ROWS).round(2)
LEAKS = {
    "a flag": ("bad", lambda f: np.where(f.bad, "Y", "N")),
    "a flag with slips": ("bad", lambda f: np.where(f.bad ^ some(0.01), "Y", "N")),
    "an amount": ("bad", lambda f: AMOUNTS + 5000 * f.bad),
    "a part, by zeros": ("bad", lambda f: AMOUNTS * f.bad * some(0.3)),
    "a part, by gaps": ("bad", lambda f: np.where(f.bad & some(0.5), np.nan, AMOUNTS)),
    "a part of the common class": ("bad", lambda f: np.where(f.bad | some(0.5), np.nan, AMOUNTS)),
    "a status": (
        "bad",
        lambda f: np.where(f.bad & some(0.5), "sold", np.where(f.area > 99, *"ab")),
    ),
    "the price with tax": ("price", lambda f: f.price * 1.2),
    "a part of the prices": ("price", lambda f: f.price.where(some(0.4)) * 1.2),
}
HONEST = {
    "an area": ("price", lambda f: f.price + np.random.default_rng(3).normal(0, 8, ROWS)),
    "a strong score": ("bad", lambda f: np.random.default_rng(3).normal(4 * f.bad)),
    "gaps that hint": ("bad", lambda f: np.where(some(0.1 + 0.5 * f.bad), np.nan, AMOUNTS)),
}


def stopped_columns(frame, label, folder):
    table, splits = examples(frame, folder, label=label, split={"by": "hash"})
    found = find_leaks(table, pa.record_batch(splits["train"]), Config(), ())
    return [finding.column for finding in found if finding.severity == "stop"]


@pytest.mark.parametrize("case", LEAKS)
def test_a_leak_stops(tmp_path, case):
    label, make = LEAKS[case]
    assert stopped_columns(loans().assign(late=make), label, tmp_path) == ["late"]


@pytest.mark.parametrize("case", HONEST)
def test_a_strong_predictor_does_not_stop(tmp_path, case):
    label, make = HONEST[case]
    assert stopped_columns(loans().assign(early=make), label, tmp_path) == []


def test_copies_of_rows_are_no_leak(tmp_path):
    assert stopped_columns(pd.concat([loans(rows=300)] * 10), "bad", tmp_path) == []


def test_an_accepted_leak_is_pushed_and_then_replaced_by_the_model_without_it(tmp_path):
    loans().assign(late=LEAKS["a flag"][1]).to_csv(tmp_path / "loans.csv", index=False)
    config = Config(data=tmp_path / "loans.csv", label="bad", workspace=tmp_path / "w", **TREES)
    assert run(config).status == "invalid_data"
    assert "gives the label away" in accept(config)[0]
    assert run(config).status == "pushed"
    honest = run(config, drop=["late"])
    assert honest.status == "pushed"
    assert honest.evaluation.comparison.rows > 200


def test_a_leak_that_starts_in_a_new_file_stops(tmp_path):
    (tmp_path / "in").mkdir()
    loans().assign(fees=AMOUNTS * some(0.1)).to_csv(tmp_path / "in/old.csv", index=False)
    config = Config(data=tmp_path / "in", label="bad", workspace=tmp_path / "w", **TREES)
    assert run(config).status == "pushed"
    new = loans(5, 600).assign(fees=lambda f: AMOUNTS[:600] * f.bad * some(0.6)[:600])
    new.to_csv(tmp_path / "in/new.csv", index=False)
    (reason,) = run(config).reasons
    assert reason.startswith('Column "fees" in "new.csv"')
