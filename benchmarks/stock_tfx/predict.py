"""Scores a CSV folder with the stock CsvExampleGen and BulkInferrer, and prints the time as JSON.

python predict.py DATA_DIR --run stock-run    # after run.py has pushed a model there
"""

import argparse
import glob
import json
import os
import time

STARTED = time.perf_counter()
os.environ["TF_USE_LEGACY_KERAS"] = "1"

from tfx import v1 as tfx  # noqa: E402


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--run", required=True)
    args = parser.parse_args()
    whole = tfx.proto.Output(split_config={"splits": [{"name": "all", "hash_buckets": 1}]})
    examples = tfx.components.CsvExampleGen(input_base=args.data, output_config=whole)
    (trained,) = glob.glob(f"{args.run}/artifacts/Trainer/model/*")
    model = tfx.dsl.Importer(trained, tfx.types.standard_artifacts.Model)
    inferrer = tfx.components.BulkInferrer(examples.outputs["examples"], model.outputs["result"])
    store = tfx.orchestration.metadata.sqlite_metadata_connection_config(f"{args.run}/predict.db")
    pipeline = tfx.dsl.Pipeline(
        "predict",
        f"{args.run}/predict",
        store,
        [examples, model, inferrer],
        beam_pipeline_args=["--runner=FnApiRunner"],
    )
    tfx.orchestration.LocalDagRunner().run(pipeline)
    print(json.dumps({"total": round(time.perf_counter() - STARTED, 2)}))


if __name__ == "__main__":
    main()
