"""The default model's recipe: the numbers that were tuned on the benchmark tables.

docs/models.md describes the model, and `benchmarks/accuracy/run.py` measures a change to it.
"""

from typing import Any, NamedTuple

import numpy as np

# ---- Effort


class Effort(NamedTuple):
    """What a value of `model.effort` changes."""

    networks: int  # The number of networks for clean rows, each from a seed of its own.
    forests: int  # The same for each kind of trees in `BAGGED_TREES`.
    epochs: float  # A factor on the networks' epochs.
    heads: int  # The number of heads of each network for clean rows.
    tree_rate: float  # A factor on the trees' learning rate. The most rounds are divided by it.
    left_out: tuple[str, ...] = ()  # The names of the members that are not trained.


EFFORTS = {
    "quick": Effort(
        1, 1, 0.3, 2, 2, ("robust network", "robust trees", "shallow trees", "random trees")
    ),
    "default": Effort(1, 1, 1, 4, 1, ("random trees",)),
    "best": Effort(8, 2, 1.5, 4, 0.4),
}
BAGGED_TREES = {"trees", "shallow trees", "random trees", "id trees"}

# ---- Sizes of tables

TINY_ROWS = 5000  # With fewer, robust trees do nearly as well without the robust network.
SMALL_ROWS = 10_000  # With more, the robust network needs no help from robust trees.
LARGE_ROWS = 200_000  # With more, a penalty and `eval` add little, and predictions must be quick.
WIDE_FEATURES = 100  # With more, a batch's embeddings fall out of the processor's cache.

# ---- How long the networks train

EPOCH_SCALE = 4500  # The epochs are this number over the square root of the rows.
MOST_EPOCHS = 90
MOST_ROWS_SEEN = 2_400_000
# A number says more about its row than a class does, so a small table has more detail to learn.
REGRESSION_ROWS_SEEN = 1_000_000
# The budget is rows seen times multiply-adds for each row. Only a single pass may exceed it.
BUDGET = 240e9
EPOCHS_IN_TIME = 0.7  # A factor under a time split, where two refits follow.
SHORT_REFIT, LONG_REFIT = 0.25, 1.5  # The epochs of a refit, for each epoch of the fit.
FALLING_LOSS = 1.12  # A refit is long if the loss late in the fit was this many times the last.
MOST_REFIT_ROWS = 200_000  # A refit takes this many rows of each held-out part.
LEAST_NEW_ROWS = 0.15  # Under a time split: rows of the newest period, for each row of `train`.

# ---- The networks' optimizer and penalties

# The built-in networks' penalty keeps a high rate steady. A user's network has none.
LEARNING_RATES = {"muon": 0.03, "other": 0.025, "builder": 0.003}
# Kernels take orthogonalised steps, and all other weights Adam's.
MUON = {"exclude_layers": ["(?<!kernel)$"], "momentum": 0.9, "rms_rate": 0.12, "adam_beta_2": 0.98}
WEIGHT_DECAY_ROWS = 300  # The weight decay is this number over the rows, within the range.
WEIGHT_DECAY_RANGE = 0.02, 0.3
EMBEDDING_PENALTY = 7.0
PENALTY_LADDER = 4.0  # The heads' embedding penalties run from 1 / this to this times the middle.
KERNEL_PENALTY = 0.1
GAIN_PENALTY = 0.001
PENALTY_IN_TIME = 3  # Rows of one day are less evidence than as many separate rows.
WAVES = 32  # A number's embedding is a sum of this many waves along its bins.
# Adam moves every weight at about one pace, so a small factor makes a vector learn slowly.
BIN_PACE = 0.1
CATEGORY_PACE = 0.3
# Clean, emptied and swapped rows count less as their loss grows: the exponent, and the floor.
EASING = np.array([0, 0.4, 0.65], "float32")
LEAST_EMPHASIS = np.array([1, 0.1, 0.03], "float32")

# ---- The swap detectors

DETECTOR_WIDTH = 128
DETECTOR_ROW_WIDTH = 32
DETECTOR_LEAST_ROWS = 500  # With fewer, a detector only learns the rows by heart.
DETECTOR_PENALTY = 0.2
DETECTOR_CELL_WEIGHT = 0.3  # The weight of finding each swapped cell, beside finding the row.
DETECTOR_ROUNDS = 150

# ---- Boosted trees. The dicts hold LightGBM's options.

CATEGORY_SPLITS = {
    "max_cat_to_onehot": 8,
    "min_data_per_group": 20,
    "cat_smooth": 20,
    "cat_l2": 30,
}
_DEEP: dict[str, Any] = {"num_leaves": 32, "feature_fraction_bynode": 0.4, "min_data_in_leaf": 2}
TREES = {
    "trees": _DEEP | {"bagging_fraction": 0.7, "bagging_freq": 1, "learning_rate": 0.06},
    "shallow trees": _DEEP
    | {"num_leaves": 8, "feature_fraction_bynode": 0.5, "learning_rate": 0.1},
    # Each split is at a random place, which suits a label that moves smoothly.
    "random trees": _DEEP | {"extra_trees": True, "min_data_in_leaf": 3, "learning_rate": 0.08},
    "robust trees": _DEEP | {"min_data_in_leaf": 20, "learning_rate": 0.1},
}
LARGE_TREES = {"num_leaves": 63, "min_data_in_leaf": 50, "learning_rate": 0.12}
USUAL_ROUNDS = 800
LARGE_ROUNDS = 1500
ROUNDS_ALONE = 3000  # The most rounds in a model without networks.
LEAST_ROUNDS = 100  # With fewer, trees add nothing to the networks.
MOST_TREE_RATE = 0.25
TREE_FOLDS = 4
PATIENCE = 50  # Boosting ends after this many rounds without a gain.
LEAST_TREE_GAIN = 0.001  # A large table's trees must gain this share of a constant's loss by then.
REFIT_ROUNDS = 1.15  # A refit's rounds, for each round that was best on fewer rows.
DAMAGED_COPIES = 3  # Robust trees learn each row this many times.
TREE_CELLS = 6_000_000  # Trees learn a sample of at most this many cells.
LARGE_TREE_CELLS = 20_000_000  # In a large table, one set of trees has a core to itself.
TREE_COLUMNS = 100  # Each column adds to the model's size, and to the time of every prediction.
# A wider table's columns are chosen by a short trial of these trees.
TRIAL_TREES = _DEEP | {"min_data_in_leaf": 20, "learning_rate": 0.3}
TREE_BINS = 4096  # The most bins over all columns.

# ---- Trees on the target encodings of ids

ID_TREES = _DEEP | {"num_leaves": 16, "min_data_in_leaf": 20}
ID_COLUMNS_TRIED = 10  # Each split tries few, since many encodings say nearly the same.
MOST_ENCODED_CELLS = 60_000_000  # The encodings take more rows than the trees do.
MOST_ENCODED_KEYS = 20
MOST_PAIRED_KEYS = 9  # This many keys, hours and other categories are also encoded in pairs.
MOST_ENCODED_VALUES = 250_000  # Beyond this, a pair's rarest values count as unseen.
ENCODING_FOLDS = 24
ENCODING_PRIOR_ROWS = 10  # A mean is shrunk as if this many more rows had the overall mean.

# ---- Recent levels of the label, under a time split

LEVEL_STEPS = 256  # The time span is cut into this many steps.
LEVEL_HALF_LIVES = np.array([1.5, 6, 24])  # They are counted in steps.
LEVEL_GROUPINGS = 6
LEVEL_PAIRED = 3  # This many groupings are also crossed with each other.
LEVEL_GROUPS = 200_000  # The most groups in one grouping.
LEVEL_RIDGE = 0.05
LEVEL_PRIOR_ROWS = 0.3  # A level is shrunk as if this many more rows had their usual value.
LEVEL_JUMP = 5  # A level of this many standard errors is as likely a jump as not.
LEVEL_OVERSHOOT = 1.15  # This factor leaves room for a level that is still growing.
# One set of trees finds a row's usual value, and a second corrects it by the levels.
USUAL_VALUE_TREES = {"num_leaves": 4, "min_data_in_leaf": 20, "learning_rate": 0.2}
USUAL_VALUE_ROUNDS = 100
CORRECTION_TREES = _DEEP | {
    "feature_fraction_bynode": 0.6,
    "min_data_in_leaf": 20,
    "learning_rate": 0.07,
}
CORRECTION_ROUNDS = 150
CORRECTION_QUANTILE_RATE = 0.04

# ---- Near twins


class TwinScale(NamedTuple):
    """A set of random grids. Rows in one cell of a grid count as twins."""

    grids: int
    cells: int  # The number of cells along each number's range.
    columns: float  # The share of the columns that one grid looks at.


TWIN_SCALES = [
    TwinScale(1, 1000, 1),
    TwinScale(8, 10, 0.8),
    TwinScale(16, 4, 0.8),
    TwinScale(16, 2, 0.9),
]
TWIN_ROWS = 30_000  # A larger table gets no twins.
TWIN_OUTPUTS = 20  # Nor does a label with more classes.
TWIN_LEAST_GAIN = 0.02  # Twins that gain a smaller share of the loss are not worth their time.
TWIN_STANDARD_ERRORS = 2.5  # Their gain must also be this far beyond luck.

# ---- The blend

BLEND_ROWS = 10_000  # The blend is fitted to this many rows of each held-out part.
# These are the members' shares for clean rows, until `eval` shows otherwise.
USUAL_SHARES = {
    "network": 4,
    "robust network": 0.7,
    "trees": 1,
    "shallow trees": 2,
    "random trees": 1.5,
    "robust trees": 0.3,
    "id trees": 4,
    "words": 2,
}
SHARES_IN_TIME = USUAL_SHARES | {
    "robust network": 1.5,
    "shallow trees": 1,
    "recent levels": 4,
    "id trees": 0.7,
    "words": 0.3,
}
# These are the priors' standard deviations, for the logarithms of a share and of the temperature.
SHARE_SPREAD = 1.5
TEMPERATURE_SPREAD = 0.15
LEAST_SHARE = 0.04  # Trees with less are not worth their time in every prediction.
# Errors in one period go together, so its rows say less about the next than their number suggests.
ROWS_IN_TIME = 5
MOST_DESIGN_EFFECT = 10  # Columns that vary within a group still have all rows to learn from.
USUAL_GAPS = 0.02  # Every member has met the gaps of a feature that is missing this often.
ROBUST_SHARE = 0.3  # The blend for emptied rows moves this far towards that for swapped rows.
# Up to this `model.hedge`, even odds from the detector move an answer half of the way at most.
EVEN_HEDGE = 0.02
DETECTOR_STEEPNESS = 1.5  # The detectors are less sure than they could be.
LEAST_LOG_LOSS = 0.05  # A share of a smaller loss would buy no hedge at all.

# ---- Prediction intervals

SPREAD_TREES = {"objective": "gamma", "num_leaves": 8, "min_data_in_leaf": 40}
SPREAD_FOLDS = 4
SPREAD_RATIOS = 1000  # The model keeps this many quantiles of error over predicted spread.
SPREAD_PERIODS = 12  # Under a time split, the errors of this many periods are compared.
INDEPENDENT_PERIODS = 1.0
