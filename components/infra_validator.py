"""Loads the export in a fresh process, and queries each signature with real rows."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from tfx.components.infra_validator import component
from tfx.proto.infra_validator_pb2 import ServingSpec

from ..modules.dataset import storage
from ..modules.dataset.canonical import as_floats
from ..modules.model.export import name_arguments
from ..modules.model.fresh_process import ask
from ..modules.model.predictor import load_predictor
from ..modules.support import files
from . import artifacts
from .executor import Executor
from .step import Step

ROWS = 32


class InfraExecutor(Executor):
    DESCRIBED_BY = "model"

    def run(self) -> None:
        if not (fault := self._find_fault()) and self.stock:
            self.run_stock()
            if not self.outputs["blessing"].get_int_custom_property("blessed"):
                fault = "The model fails in the server that serving_spec names."
        files.write(self.file("blessing", "INFRA_NOT_BLESSED" if fault else "INFRA_BLESSED"), "")
        files.write(self.file("blessing", artifacts.INFRA_MESSAGE), fault or "")
        self.outputs["blessing"].set_int_custom_property("blessed", int(not fault))
        self.outputs["blessing"].set_int_custom_property(
            "current_model_id", self.inputs["model"].id
        )

    def _find_fault(self) -> str | None:
        predictor = load_predictor(artifacts.locate_saved_model(self.inputs["model"].uri))
        folder, card = predictor.folder, predictor.card
        rows = next(storage.read(str(self.description / artifacts.SAMPLE)))[:ROWS]
        columns = {name: as_floats(rows[name]).tolist() for name in card.names(text=False)}
        columns |= {name: rows[name].fill_null("").to_pylist() for name in card.names(text=True)}
        names = name_arguments(list(columns))
        with ThreadPoolExecutor() as pool:
            asked = pool.submit(ask, {"model": folder, "columns": columns, "arguments": names})
            expected, done = predictor.scores(rows), asked.result()
        if done.returncode:
            return f"The model fails in a fresh process: {done.stderr.strip()[-500:]}"
        for signature, answer in json.loads(done.stdout).items():
            if not np.allclose(
                np.reshape(answer, expected.shape), expected, atol=1e-4 * card.label.deviation
            ):
                return (
                    f"The signature {signature} gives other answers than the Evaluator got, or NaN."
                )
        return None


class InfraValidator(Step, component.InfraValidator):
    EXECUTOR = InfraExecutor
    STOCK_ARGUMENTS = ("serving_spec",)
    FILLERS = {"serving_spec": ServingSpec(model_name="tabrail")}
