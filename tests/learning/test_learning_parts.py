"""The parts of training that can be checked without fitting a network."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from scipy.special import expit, softmax

from tabrail.modules.errors import InputError
from tabrail.modules.features import Feature
from tabrail.modules.learning.batches import stream_batches
from tabrail.modules.learning.calibration import Blend, choose_decision_threshold
from tabrail.modules.learning.embedding import FeatureEmbedding
from tabrail.modules.learning.job import CLEAN, EMPTIED, SWAPPED, Job
from tabrail.modules.learning.member import Outputs
from tabrail.modules.learning.network_member import _Checkpoint, _choose
from tabrail.modules.learning.recipe import BUDGET
from tabrail.modules.learning.rows import Block, Rows
from tabrail.modules.learning.sizing import (
    choose_batch_size,
    count_multiply_adds,
    plan_networks,
)
from tabrail.modules.learning.weighting import resolve_class_weights
from tabrail.modules.settings.learning import TrainingSettings


def planned(job):
    return plan_networks(job)["network"]


def numbered(order):
    """Each row holds its own number. Those from 900 up have class 1."""
    x = np.array(order, "float32")
    return Block(x[:, None], (x >= 900).astype("float32"), np.ones_like(x), np.zeros_like(x))


@pytest.fixture
def job(tmp_path):
    rows = Rows.spool([numbered(range(1000))], 1000, tmp_path)
    return Job([Feature("n", "dense", ("n",))], "binary", ["no", "yes"], rows, rows)


def test_row_order_changes_nothing(job, tmp_path):
    order = np.random.default_rng(0).permutation(1000)
    rows = Rows.spool(map(numbered, np.split(order, [1, 1, 400])), 1000, tmp_path)
    assert np.array_equal(rows.sample(1000).x, job.train.sample(1000).x)


def test_large_data_is_dealt_evenly_to_buckets(tmp_path):
    rows = Rows.spool(map(numbered, np.split(np.arange(1800), 9)), 1800, tmp_path, memory_mb=0.004)
    blocks = list(rows.blocks(10_000))
    assert len(blocks) == 7
    assert all(0.4 < block.y.mean() < 0.6 for block in blocks)
    assert sorted(np.concatenate([block.x[:, 0] for block in blocks])) == list(range(1800))
    assert len(set(rows.sample(700).x[:, 0])) == 700


def test_no_rows_are_refused(tmp_path):
    with pytest.raises(InputError, match="no rows"):
        Rows.spool([numbered([])], 0, tmp_path)


def test_batches_have_one_shape_and_leave_no_row_out(job):
    seen = np.stack([x[:, 0] for x, _, _ in islice(stream_batches(job, 300), 10)])
    assert np.bincount(seen.astype(int).ravel()).tolist() == [3] * 1000


def noise(x, rates, rng):
    """Of ten rows, the first three are swapped and the next five emptied."""
    condition = np.select([x[:, 0] % 10 < 3, x[:, 0] % 10 < 8], [SWAPPED, EMPTIED], CLEAN)
    return x + 1000 * condition[:, None].astype("float32"), condition == SWAPPED


@pytest.mark.parametrize(
    ("worst", "counts"),
    [(SWAPPED, [200, 500, 300]), (EMPTIED, [500, 500, 0]), (CLEAN, [1000, 0, 0])],
)
def test_rows_are_marked_by_their_damage_and_spared_worse_than_the_job_takes(job, worst, counts):
    x, targets, _ = next(stream_batches(replace(job, noise=noise, worst=worst), 1000))
    damage, number = np.divmod(x[:, 0].astype(int), 1000)
    assert np.bincount(damage, minlength=3).tolist() == counts
    assert np.array_equal(targets, np.column_stack([number >= 900, damage, damage > 0]))


def test_copies_are_marked_as_fresh_noise_is_and_eval_joins_undamaged(job, tmp_path):
    x, *others = numbered(range(1000))
    copies = Rows.spool(
        [Block(np.column_stack([x, *noise(x, None, None)]), *others)], 1000, tmp_path
    )
    x, targets, _ = next(
        stream_batches(replace(job, copies=copies), 1100, [(numbered(range(-100, 0)), 0.1)])
    )
    assert sorted(x[:, 0] % 1000 - 1000 * (x[:, 0] < 0)) == list(range(-100, 1000))
    assert np.array_equal(targets[:, 1], np.maximum(x[:, 0] // 1000, 0))
    assert np.bincount(targets[:, 1].astype(int)) == pytest.approx([700, 250, 150], abs=40)


def test_balanced_classes_weigh_the_same_in_total(job):
    job = replace(job, training=TrainingSettings(class_weights="balanced"))
    assert resolve_class_weights(job) * [900, 100] == pytest.approx([500, 500])


def test_class_weights_need_known_classes(job):
    job = replace(job, training=TrainingSettings(class_weights={"yess": 2}))
    with pytest.raises(InputError, match='Did you mean "yes"'):
        resolve_class_weights(job)
    with pytest.raises(InputError, match="regression"):
        resolve_class_weights(replace(job, task="regression"))


@pytest.mark.parametrize("columns", [1, 18, 130])
@pytest.mark.parametrize("count", [1, 220, 40_000, 800_000, 10**8])
def test_the_plan_keeps_to_its_budget(job, count, columns):
    job = planned(replace(job, features=job.features * columns, train=Rows((), count, columns)))
    assert job.training.epochs >= 1
    assert (job.training.epochs - 1) * count * count_multiply_adds(job) < BUDGET


@pytest.mark.parametrize(("classes", "width"), [(2, 96), (3, 96), (6, 128), (26, 224), (1000, 256)])
def test_more_classes_get_a_wider_network(job, classes, width):
    job = replace(job, task="multiclass", classes=list(map(str, range(classes))))
    assert planned(job).model.width == width


def test_an_earlier_epoch_is_kept_only_if_luck_cannot_explain_its_lead():
    def kept(rows):
        # The earlier epoch is right in two rows of three, and the last one in the third.
        errors = np.resize([[0.0, 1.0], [0.0, 1.0], [1.0, 0.0]], (rows, 2))
        checkpoints = [
            _Checkpoint(i, None, Outputs(errors[:, i, None, None].astype("float32"), None), 0.0)
            for i in (0, 1)
        ]
        return _choose(checkpoints, Block(None, np.zeros(rows), np.ones(rows), None)).number

    assert (kept(30), kept(300)) == (1, 0)


def test_more_devices_take_larger_batches_if_there_are_rows_enough(job):
    def sizes(count):
        return [choose_batch_size(replace(job, train=Rows((), count, 1)), n) for n in (1, 3, 8)]

    assert (sizes(10**6), sizes(5000)) == ([1024, 3072, 8192], [256, 258, 256])


def test_the_plan_keeps_what_was_set(job):
    settings = TrainingSettings(
        epochs=3, batch_size=7, learning_rate=0.5, weight_decay=0, optimizer="sgd"
    )
    assert planned(replace(job, training=settings)).training == settings


def test_positions_interpolate_and_cycles_close():
    embedding = FeatureEmbedding([Feature("hour", "position", ("t",), 24, cyclic=True)], 16)
    hours = np.array([[0], [0.25], [1], [12], [23]], "float32")
    midnight, quarter, one, noon, eleven = np.asarray(embedding(hours))
    assert np.allclose(quarter, 0.75 * midnight + 0.25 * one, atol=1e-6)
    assert np.linalg.norm(eleven - midnight) < np.linalg.norm(noon - midnight)


def test_gaps_follow_the_order_of_the_vectors():
    features = [
        Feature("pair", "dense", ("pair",), width=2),
        Feature("note", "bag", ("note",), 9, width=2),
        Feature("job", "category", ("job",), 4),
        Feature("age", "position", ("age",), 5),
    ]
    embedding = FeatureEmbedding(features, 3)
    x = np.array([[0, -1, 0, 0, 2, 0], [0, 0, 4, 0, 0, -1]], "float32")
    assert [f.name for f in embedding.features] == ["age", "job", "note", "pair", "pair"]
    assert embedding(x).shape == (2, 1, 5, 3)
    assert np.asarray(embedding.gaps(x)).tolist() == [[0, 0, 1, 0, 0], [1, 1, 0, 0, 0]]


def test_a_bag_ignores_order_and_padding():
    embedding = FeatureEmbedding([Feature("note", "bag", ("note",), 9, width=3)], 4)
    texts = np.array([[3, 5, 0], [3, 0, 0], [0, 0, 5], [0, 0, 0]], "float32")
    both, first, second, empty = np.asarray(embedding(texts))
    assert np.allclose(both, (first + second) / 2**0.5, atol=1e-6)
    assert both.any()
    assert not empty.any()


def test_the_blend_drops_a_useless_member_and_cools_an_overconfident_one():
    rng = np.random.default_rng(0)
    odds = rng.normal(size=10_000) * 2
    y = rng.random(len(odds)) < expit(odds)
    logits, rows = np.zeros((len(y), 3, 2)), Block(None, y, np.ones(len(y)), None)
    logits[:, :, 1] = np.column_stack([odds, rng.normal(size=len(y)), odds * 2])
    answers = softmax(logits, axis=2).astype("float32")
    assert Blend.fit(answers[:, :2], rows).shares[0] > 0.9
    blend = Blend.fit(answers, rows, prior=np.array([0, 0, 1.0]))
    assert blend.shares.tolist() == [0, 0, 1]
    assert blend.temperature == pytest.approx(2, abs=0.1)


def test_the_threshold_suits_whichever_class_is_rare():
    # Flagging the hundred likely rows finds 40 of 49, for an F1 of 80 / 149.
    chances, weights = np.repeat([0.4, 0.01], [100, 900]), np.ones(1000)
    assert choose_decision_threshold(chances, weights) == pytest.approx(40 / 149)
    assert choose_decision_threshold(1 - chances, weights) == pytest.approx(1 - 40 / 149)
    assert choose_decision_threshold(np.linspace(0, 0.9, 1000), weights) == 0.5
