"""Times the augmentation of a DataFrame beside keras-batchflow, which must be installed."""

import timeit
import warnings

import pandas as pd
from keras_batchflow.base import batch_transformers as peer

from tabrail import modules
from tabrail.pipeline import EXAMPLE_DATA

warnings.simplefilter("ignore", FutureWarning)  # The peer's, about pandas.
adult = pd.read_csv(EXAMPLE_DATA, skipinitialspace=True)
cols = list(adult.columns[:-1])
drop_values = ["" if adult[name].dtype == object else 0 for name in cols]

for rows, repeats in (256, 200), (65_536, 5):
    batch = adult.sample(rows, replace=True, random_state=0, ignore_index=True)
    for name, options in ("FeatureDropout", {"drop_values": drop_values}), ("ShuffleNoise", {}):
        times = []
        for library in peer, modules:
            step = getattr(library, name)([0.5, 0.3, 0.2], cols, **options)
            times.append(
                min(
                    timeit.repeat(
                        "step.transform(batch)", number=1, repeat=repeats, globals=globals()
                    )
                )
            )
        theirs, ours = (1000 * seconds for seconds in times)
        print(
            f"{name:15}{rows:7,} rows {theirs:8.2f} ms against {ours:6.2f} ms {theirs / ours:6.1f}x"
        )
