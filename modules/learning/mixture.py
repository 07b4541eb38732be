"""The model that is exported: its members, mixed row by row according to the row's damage."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..features import compute_offsets
from . import recipe
from .calibration import Blend, compute_mean_loss
from .job import CLEAN, EMPTIED, SWAPPED, Job
from .member import Member, Outputs
from .reach import Reach
from .rows import Block, measure_design_effect
from .twins import Twins


class Mixture:
    """Maps the matrix to probabilities [n, classes], or to the standardised value [n, 1].

    For each condition, it has a blend of the members that were trained on rows in that condition.
    A row with an unusual gap gets the blend for emptied rows, and any other that for clean ones.
    The answer then moves towards that for swapped rows, as far as the row looks swapped.
    """

    def __init__(
        self, members: Sequence[Member], job: Job, rows: Block, reach: Reach | None = None
    ) -> None:
        """Fits the blends to `rows`, the sample that the members have held out."""
        self.reach = reach or Reach()
        self.twins: Twins | None = None
        self.members, outputs = members, _join_outputs([member.held_out for member in members])
        heads = [member.held_out.answers.shape[1] for member in members]
        self.owners = np.repeat(np.arange(len(members)), heads)
        worst, answers = np.array([m.worst for m in members])[self.owners], outputs.answers.numpy()
        by_name = recipe.SHARES_IN_TIME if job.timeline else recipe.USUAL_SHARES
        copies = Counter(member.name for member in members)
        usual = np.array([by_name[m.name] / copies[m.name] for m in members]) / heads
        priors = [usual[self.owners], *(1.0 * (worst >= c) for c in range(1, worst.max() + 1))]
        most_rows = recipe.ROWS_IN_TIME if job.timeline else np.inf
        effect = 1 if job.timeline else measure_design_effect(rows)
        self.blends = [
            Blend.fit(answers, rows, prior, most_rows, job.loss, effect) for prior in priors
        ]
        # Clean rows would make a blend too sure of itself on damaged ones.
        self.blends[1:] = [b._replace(temperature=max(b.temperature, 1)) for b in self.blends[1:]]
        if len(self.blends) > SWAPPED:  # They also underrate the members that met the most damage.
            emptied, swapped = self.blends[EMPTIED:]
            shares = emptied.shares + recipe.ROBUST_SHARE * (swapped.shares - emptied.shares)
            self.blends[EMPTIED] = emptied._replace(shares=shares)

        leads = np.array(compute_offsets(job.features)[:-1])
        missing = np.array([feature.missing for feature in job.features], "float32")
        rare = np.mean(job.train.sample(10_000).x[:, leads] == missing, axis=0) < recipe.USUAL_GAPS
        self.leads, self.missing = leads[rare], missing[rare]

        self.swap_logit_offset = np.inf  # It is taken off the detector's log odds.
        hedge = 0 if job.is_monotone else job.model.hedge  # Suspicion can move either way.
        if hedge and outputs.suspicion.shape[1] and len(members) > 1:
            loss, least = (
                compute_mean_loss(self._mix(rows.x, outputs), rows, job.loss),
                np.log(recipe.EVEN_HEDGE / hedge),
            )
            # The robust members have nothing like the id trees, so a false alarm costs more there.
            hedge *= 1 - self.shares(CLEAN) @ [member.name == "id trees" for member in members]
            allowed = loss + hedge * max(loss, recipe.LEAST_LOG_LOSS)
            if job.task == "regression":  # For the squared loss, the share is of the RMSE.
                allowed = loss * (1 + hedge) ** (2 if job.loss.name == "squared" else 1)
            for offset in [*np.arange(least, 16, 0.25), np.inf]:
                self.swap_logit_offset = offset
                if compute_mean_loss(self._mix(rows.x, outputs), rows, job.loss) <= allowed:
                    break
        self.held_out = self._mix(rows.x, outputs).numpy()

    def __call__(self, x: Any) -> tf.Tensor:
        x = self.reach(x)
        mixed = self._mix(x, _join_outputs([member.function(x) for member in self.members]))
        return self.twins(x, mixed) if self.twins else mixed

    def shares(self, condition: int) -> np.ndarray:
        """Each member's share of the answer for rows in this condition."""
        return np.bincount(self.owners, self.blends[min(condition, len(self.blends) - 1)].shares)

    def parameters(self) -> list[np.ndarray]:
        """All that decides its answers."""
        fitted = [np.r_[blend] for blend in self.blends]
        weights = [array for member in self.members for array in member.weights]
        weights += [self.twins.cells, self.twins.pulls] if self.twins else []
        return [*weights, *fitted, self.leads, np.array(self.swap_logit_offset)]

    def _mix(self, x: Any, outputs: Outputs) -> tf.Tensor:
        mixed = self.blends[CLEAN](outputs.answers)
        if len(self.blends) > EMPTIED and len(self.members) > 1:
            gaps = tf.equal(tf.gather(x, self.leads, axis=1), self.missing)
            emptied = self.blends[EMPTIED](outputs.answers)
            mixed = tf.where(tf.reduce_any(gaps, axis=1, keepdims=True), emptied, mixed)
        if np.isfinite(self.swap_logit_offset):
            odds = tf.reduce_mean(outputs.suspicion, axis=1, keepdims=True)
            doubt = tf.sigmoid(
                recipe.DETECTOR_STEEPNESS * odds - np.float32(self.swap_logit_offset)
            )
            mixed += doubt * (self.blends[SWAPPED](outputs.answers) - mixed)
        return mixed


def _join_outputs(outputs: Sequence[Outputs]) -> Outputs:
    return Outputs(*(tf.concat(list(parts), axis=1) for parts in zip(*outputs, strict=True)))
