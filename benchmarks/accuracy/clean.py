"""Prints tabrail's loss on clean rows over the best peer's, for prose, ids or many rows.

    python benchmarks/accuracy/clean.py FOLDER [NAME ...]

experts.py adds the peers' scores to the folder. tabrail is told only the label and the task.
"""

import json
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
from run import measure
from tables import data_sets


def main() -> None:
    folder, ratios = Path(sys.argv[1]), []
    reference = json.loads((folder / "reference.json").read_text())["datasets"]
    for data in data_sets(folder, sys.argv[2:]):
        with tempfile.TemporaryDirectory() as work:
            found = measure(data, ["split.by=hash"], Path(work), modes=("clean",))
        peers = reference[data.name]["models"].items()
        best, peer = min((scores["clean"][data.metric], name) for name, scores in peers)
        ratios.append(found["clean"] / best)
        line = f"{found['seconds']:4.0f} s  {found['clean']:.5g}  {ratios[-1]:.3f} of {peer}"
        print(f"{data.name:20}{line}", flush=True)
    memory = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    print(f"Geometric mean {np.exp(np.log(ratios).mean()):.3f}, peak memory {memory:.1f} GiB")


if __name__ == "__main__":
    main()
