"""Training, end to end, on small problems whose best answers are known."""

import pickle
from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import ROOT
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tabrail.modules.errors import InputError, TrainingError
from tabrail.modules.features import Feature
from tabrail.modules.learning import devices, training_loop
from tabrail.modules.learning.calibration import compute_mean_loss
from tabrail.modules.learning.detector import list_watched_features
from tabrail.modules.learning.mixture import Mixture
from tabrail.modules.learning.rows import Block, Rows
from tabrail.modules.learning.training import Job, train
from tabrail.modules.learning.tuning import apply_hyperparameters, tune
from tabrail.modules.settings.learning import ModelSettings, TrainingSettings

FEATURES = [
    Feature("age", "position", ("age",), size=20),
    Feature("job", "category", ("job",), size=6),
    Feature("note", "bag", ("note",), size=64, width=3),
    Feature("score", "dense", ("score",)),
]
MISSING = np.array([-1, 0, 0, 0, 0, 0], "float32")
QUICK = {"epochs": 6, "batch_size": 64, "accelerator": "cpu"}


def draw(count, seed):
    rng = np.random.default_rng(seed)
    parts = rng.random(count) * 19, rng.integers(2, 6, count), rng.integers(64, size=(count, 3))
    return np.column_stack([*parts, rng.normal(size=count)]).astype("float32")


def either(x):
    """No sum of one effect per feature gives this."""
    return (x[:, 0] > 9.5) ^ (x[:, 1] > 3)


def total(x):
    return np.sin(x[:, 0] / 3) + (x[:, 1] == 2) + (x[:, 2:5] == 7).any(axis=1) + x[:, 5] / 2 - 0.3


def emptying(x, rates, rng):
    picked = rng.random((len(x), 1)) < rates.rows
    return np.where(picked & (rng.random(x.shape) < rates.dropout), MISSING, x), np.zeros(
        len(x), bool
    )


def spool(x, y, folder, **options):
    block = Block(x, y.astype("float32"), np.ones(len(x), "float32"), np.zeros(len(x)))
    return Rows.spool([block], len(x), folder, **options)


def make_job(folder, label=either, task="binary", classes=("no", "yes"), **training):
    parts = [spool(x, label(x), folder) for x in (draw(1500, 0), draw(300, 1))]
    settings = ModelSettings(kind="network"), TrainingSettings(**QUICK | training)
    return Job(FEATURES, task, list(classes), *parts, *settings)


def accuracy(trained, label=either):
    x = draw(1000, 2)
    return np.mean(np.argmax(trained.model(x), axis=1) == label(x))


def traced(trained):
    return tf.function(trained.model, input_signature=[tf.TensorSpec([None, 6])])


def small_builder(features, outputs, settings):
    inputs = keras.Input([sum(feature.width for feature in features)])
    return keras.Model(inputs, keras.layers.Dense(outputs)(inputs[:, -1:]))


def misshapen_builder(features, outputs, settings):
    return small_builder(features, outputs + 1, settings)


def empty_builder(features, outputs, settings):
    return None


@pytest.fixture(scope="module")
def default(tmp_path_factory):
    folder = tmp_path_factory.mktemp("default")
    x = draw(1500, 0)
    x = x[np.argsort(either(x))]
    streamed = spool(x, either(x), folder, memory_mb=0.01)
    job = replace(make_job(folder), train=streamed, noise=emptying, log_dir=str(folder / "logs"))
    job, calls = replace(job, model=ModelSettings()), []
    return job, train(job, lambda *call: calls.append(call)), calls


def test_the_default_model_learns_an_interaction_from_a_streamed_file_sorted_by_label(default):
    assert len(default[0].train.buckets) == 6
    assert accuracy(default[1]) > 0.97


def test_an_emptied_cell_gives_the_honest_chance(default):
    x = draw(200, 3)
    x[:, 0] = -1
    assert np.abs(np.asarray(default[1].model(x)) - 0.5).mean() < 0.15


def test_each_epoch_is_reported_and_logged(default):
    job, trained, calls = default
    assert calls == [(h["epoch"], 6, h["loss"], h["eval_loss"]) for h in trained.history]
    logged = EventAccumulator(job.log_dir).Reload().Tensors("eval_loss")
    losses = [float(tf.make_ndarray(event.tensor_proto)) for event in logged]
    assert losses == pytest.approx([call[3] for call in calls])


def test_one_seed_gives_one_model(default):
    job, trained, _ = default
    again = train(pickle.loads(pickle.dumps(replace(job, log_dir=None))))
    assert np.array_equal(again.model(draw(50, 4)), trained.model(draw(50, 4)))


def test_the_model_traces_for_any_batch_size(default):
    x, function = draw(7, 5), traced(default[1])
    assert np.allclose(function(x[:1]), function(x)[:1], atol=1e-5)
    assert np.allclose(np.sum(function(x), axis=1), 1)


def test_a_linear_model_fits_a_sum_of_every_kind_of_feature(tmp_path):
    job = make_job(tmp_path, total, "regression", (), epochs=15)
    x, model = draw(1000, 2), train(replace(job, model=ModelSettings(kind="linear"))).model
    assert np.std(model(x)[:, 0] - total(x)) < 0.12


def test_wide_and_deep_takes_every_option(tmp_path):
    def label(x):
        return either(x) * 1 + (x[:, 0] > 15)

    options = {"optimizer": "rmsprop", "gradient_clipping": 1.0, "mixed_precision": True}
    job = make_job(tmp_path, label, "multiclass", "abc", **options)
    model = ModelSettings(
        kind="wide_and_deep", width=32, depth=1, activation="gelu", dropout=0.1, batch_norm=True
    )
    trained = train(replace(job, model=model))
    assert accuracy(trained, label) > 0.93
    assert {weights.dtype.name for weights in trained.model.members[0].weights} <= {
        "float32",
        "uint32",
    }
    assert [member["name"] for member in trained.members] == ["network"]


def test_the_builder_in_the_docs_learns(tmp_path, monkeypatch):
    page = (ROOT / "docs/models.md").read_text()
    (tmp_path / "my_model.py").write_text(page.split("```python")[1].split("```")[0])
    monkeypatch.syspath_prepend(tmp_path)
    trained = train(replace(make_job(tmp_path), model=ModelSettings(builder="my_model.build")))
    assert accuracy(trained) > 0.95


def test_a_users_builder_gets_its_threshold_from_the_class_weights(tmp_path):
    def rare(x):
        return np.arange(len(x)) % 10 == 0

    job = make_job(tmp_path, rare, class_weights={"YES": 27}, learning_rate=0.1)
    trained = train(replace(job, model=ModelSettings(builder=f"{__name__}:small_builder")))
    assert trained.summary["parameters"] == 4
    assert np.mean(trained.model(draw(500, 2))[:, 1]) == pytest.approx(0.1, abs=0.05)
    assert trained.threshold == 1 / 28


@pytest.mark.parametrize(
    ("builder", "message"),
    [
        (f"{__name__}:misshapen_builder", "must give 2 output"),
        (f"{__name__}:empty_builder", "Keras 3 model"),
    ],
)
def test_a_wrong_builder_is_refused(tmp_path, builder, message):
    with pytest.raises(InputError, match=message):
        train(replace(make_job(tmp_path), model=ModelSettings(builder=builder)))


def test_an_early_epoch_is_kept_when_later_ones_are_clearly_worse(tmp_path):
    job = make_job(tmp_path, lambda x: x[:, 5] + 9, "regression", (), learning_rate=0.1)
    x = draw(300, 1)
    job = replace(job, eval=spool(x, x[:, 5], tmp_path))
    trained = train(replace(job, model=ModelSettings(builder=f"{__name__}:small_builder")))
    losses = [epoch["eval_loss"] for epoch in trained.history]
    assert trained.best_epoch == np.argmin(losses) + 1 < 6
    assert np.mean((trained.model(x)[:, 0] - x[:, 5]) ** 2) <= min(losses)


def test_a_nan_loss_is_explained(tmp_path):
    job = make_job(tmp_path, total, "regression", (), optimizer="sgd", learning_rate=1e30)
    with pytest.raises(TrainingError, match="NaN.*training.learning_rate"):
        train(replace(job, model=ModelSettings(builder=f"{__name__}:small_builder")))


several_devices = pytest.mark.parametrize(("backend", "count"), [("tensorflow", 2), ("jax", 4)])


@several_devices
def test_several_devices_feel_the_whole_penalty(tmp_path, backend, count):
    """A linear model has one optimum, whose loss the penalty sets."""

    def loss(**settings):
        job = make_job(tmp_path, lambda x: x[:, 5] > 0, regularization=100, **settings)
        return train(replace(job, model=ModelSettings(kind="linear"))).history[-1]["eval_loss"]

    assert loss(backend=backend, devices=count) == pytest.approx(loss(), rel=0.02)


@several_devices
def test_several_devices_match_one(default, backend, count):
    job, single, _ = default
    settings = TrainingSettings(**QUICK, backend=backend, devices=count)
    trained = train(
        replace(job, model=ModelSettings(kind="network"), training=settings, log_dir=None)
    )
    assert trained.summary["device"] == f"{count} x cpu ({backend})"
    assert accuracy(trained) > accuracy(single) - 0.02
    assert traced(trained)(draw(3, 0)).shape == (3, 2)


def test_float16_scales_the_loss_and_learns(tmp_path, monkeypatch):
    monkeypatch.setitem(devices.HALF_PRECISION, "cpu", "mixed_float16")
    made, optimizer = [], training_loop._build_optimizer
    monkeypatch.setattr(
        training_loop, "_build_optimizer", lambda *a: made.append(optimizer(*a)) or made[-1]
    )
    assert accuracy(train(make_job(tmp_path, mixed_precision=True))) > 0.93
    assert isinstance(made[0], keras.optimizers.LossScaleOptimizer)


def test_a_gpu_that_cannot_be_used_is_reported(monkeypatch):
    said = []
    monkeypatch.setattr(devices, "has_gpu", lambda: True)
    monkeypatch.setattr(devices.progress, "warning", said.append)
    assert devices._choose(TrainingSettings(), {"cpu": [0]}) == ("cpu", [0])
    assert "tensorflow[and-cuda]" in said[0]


@pytest.mark.parametrize("accelerator", ["gpu", "tpu"])
def test_absent_devices_are_an_error(tmp_path, accelerator):
    with pytest.raises(InputError, match=f"64 {accelerator.upper()} device"):
        train(make_job(tmp_path, accelerator=accelerator, devices=64))


def test_the_tuner_tries_the_defaults_first_and_keeps_the_best(tmp_path):
    model = ModelSettings(builder=f"{__name__}:small_builder")
    job = make_job(tmp_path, total, "regression", (), epochs=2, learning_rate=0.004)
    job, seen = replace(job, model=model, noise=emptying), []
    best, trials = tune(job, 3, tmp_path / "tuner", seen.append)
    assert seen == trials
    assert len({str(trial["values"]) for trial in trials}) == 3
    first = apply_hyperparameters(job, trials[0])
    assert (first.training, first.rates) == (job.training, job.rates)
    assert best["values"] == min(trials, key=lambda trial: trial["eval_loss"])["values"]
    assert apply_hyperparameters(job, best).rates.swap == best["values"]["rates.swap"]


@pytest.mark.parametrize("kind", ["network", "trees"])
def test_the_model_hedges_only_on_rows_whose_cells_disagree(tmp_path, kind):
    """The first column settles the label. The others only vouch for each other."""
    names = ["key", *"abcdef"]
    features = [Feature(name, "category", (name,), size=8) for name in names]

    def rows(count):
        rng = np.random.default_rng(count)
        key, shared = rng.integers(2, 4, count), rng.integers(2, 8, count)
        return np.column_stack([key, *[shared] * 6]).astype("float32")

    def swapping(x, rates, rng):
        hit = (rng.random((len(x), 1)) < 0.5) & (rng.random(x.shape) < rates.swap)
        return np.where(hit, rng.permuted(x, axis=0), x), hit.any(axis=1)

    data = [spool(x, x[:, 0] - 2, tmp_path) for x in (rows(3000), rows(300))]
    settings = (
        ModelSettings(kind=kind, hedge=10, trees=60),
        TrainingSettings(**QUICK | {"epochs": 10}),
    )
    job = Job(features, "binary", ["0", "1"], *data, *settings, noise=swapping)
    model = train(job).model
    x = np.array([[3, 4, 4, 4, 4, 4, 4], [3, 4, 4, 6, 4, 2, 4]], "float32")
    sure, wary = 1 - np.asarray(model(x))[:, 1]
    assert sure < 0.02 < wary
    (robust,) = [member for member in model.members if member.name == f"robust {kind}"]
    assert (np.asarray(robust.function(x).suspicion)[:, 0] > 0).tolist() == [False, True]

    unhedged = Mixture(
        model.members, replace(job, model=ModelSettings(hedge=0)), data[1].sample(10_000)
    )
    assert 1 - np.asarray(unhedged(x))[1, 1] < wary / 2
    dated = [replace(features[0], kind="position", cyclic=True), *features[1:]]
    assert list_watched_features(replace(job, features=dated)) == features[1:]


def test_trees_alone_learn_each_task_with_gaps_and_can_be_tuned(tmp_path):
    job = replace(make_job(tmp_path), model=ModelSettings(kind="trees", trees=150), noise=emptying)
    trained = train(job)
    assert accuracy(trained) > 0.98
    assert trained.history == []
    shares = {member["name"]: member["shares"] for member in trained.members}
    assert shares["robust trees"][1] == 1
    assert sum(own[0] for own in shares.values()) == pytest.approx(1)
    x = draw(200, 3)
    x[:, 0] = -1
    assert np.abs(np.asarray(trained.model(x)) - 0.5).mean() < 0.25

    job = replace(make_job(tmp_path, lambda x: x[:, 5], "regression", ()), model=job.model)
    best, trials = tune(job, 2, tmp_path / "tuner")
    assert list(best["values"]) == ["training.regularization"]
    assert trials[0]["eval_loss"] < 0.02
    with pytest.raises(InputError, match="cannot read prose"):
        train(replace(job, features=[replace(FEATURES[2], width=6)]))


def test_members_answer_eval_before_they_are_trained_on_it(tmp_path):
    data = [
        spool(x, x[:, 5] > np.sin(x[:, 0] * 99), tmp_path) for x in (draw(600, 0), draw(300, 1))
    ]
    job = replace(make_job(tmp_path), train=data[0], eval=data[1], model=ModelSettings())
    rows = data[1].sample(10_000)
    for refit in True, False:
        for member in train(replace(job, refit=refit)).model.members:
            before, after = (
                compute_mean_loss(np.mean(own.answers, axis=1), rows)
                for own in (member.held_out, member.function(rows.x))
            )
            assert after < before if refit else after == pytest.approx(before, rel=1e-4)
