"""A search on KerasTuner over learning rate, size and augmentation rates."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras_tuner

from .job import Job
from .sizing import plan_networks
from .training import train

Trial = dict[str, Any]


def tune(
    job: Job, trials: int, folder: str | Path, on_trial: Callable[[Trial], None] | None = None
) -> tuple[dict[str, Any], list[Trial]]:
    """Returns the best `HyperParameters` as a config, and each trial's number, values and loss.

    The first trial is the job as it stands, so the best is never worse than that on `eval`.
    """
    space = _build_search_space(job)
    oracle = keras_tuner.oracles.RandomSearchOracle(
        keras_tuner.Objective("eval_loss", "min"), trials, seed=job.seed + 1, hyperparameters=space
    )
    # The tuner gives the oracle its folder. Its own loop would swallow and retry errors.
    keras_tuner.Tuner(oracle, lambda _: None, directory=str(folder), overwrite=True)
    oracle.verbose = 0
    done: list[Trial] = []
    while (trial := oracle.create_trial("tuner")).status == "RUNNING":
        if not done:
            trial.hyperparameters.values = dict(space.values)
        candidate = apply_hyperparameters(job, trial.hyperparameters.get_config())
        log_dir = job.log_dir and f"{job.log_dir}/trial-{len(done) + 1}"
        trained = train(
            replace(candidate, log_dir=log_dir, refit=False, test=None), intervals=False
        )
        loss = trained.summary["eval_loss"]
        oracle.update_trial(trial.trial_id, {"eval_loss": loss})
        trial.status = "COMPLETED"
        oracle.end_trial(trial)
        values = dict(trial.hyperparameters.values)
        done.append({"trial": len(done) + 1, "values": values, "eval_loss": loss})
        if on_trial:
            on_trial(done[-1])
    return oracle.get_best_trials()[0].hyperparameters.get_config(), done


def apply_hyperparameters(job: Job, best: dict[str, Any]) -> Job:
    """The job with the values of a `HyperParameters` config, whose names are `section.setting`."""
    for name, value in best["values"].items():
        section, setting = name.split(".")
        job = replace(job, **{section: getattr(job, section).model_copy(update={setting: value})})
    return job


def _build_search_space(job: Job) -> keras_tuner.HyperParameters:
    """A range around each of the job's own values, which are its first network's."""
    space, jobs = keras_tuner.HyperParameters(), plan_networks(job)
    job = jobs.get("network", job)
    for name in ["learning_rate", "regularization"] if jobs else ["regularization"]:
        if value := getattr(job.training, name):
            space.Float(f"training.{name}", value / 4, value * 3, sampling="log", default=value)
    width, depth = job.model.width or 1, job.model.depth or 1
    if jobs and job.model.kind != "linear":
        space.Choice("model.width", sorted({max(width // 2, 1), width, width * 2}), default=width)
        space.Choice("model.depth", [depth, depth + 1], default=depth)
    for name in ("rows", "dropout", "swap"):
        if job.noise and (share := getattr(job.rates, name)):
            space.Float(f"rates.{name}", share / 2, min(share * 1.5, 1.0), default=share)
    return space
