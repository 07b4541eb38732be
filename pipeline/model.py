"""A trained model in Python: its predictions, their reasons, and its metrics on new labels."""

import os
import uuid
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from ..modules.dataset.labels import typed_classes
from ..modules.dataset.sources import Sources
from ..modules.errors import SkewError, SkewWarning
from ..modules.registry.finding import Found, find_model
from ..modules.registry.workspace import Workspace
from ..modules.settings.config import Config
from ..modules.support import files
from ..modules.support.logs import quiet
from ..modules.support.parallel import Beam, Threads
from ..modules.support.scratch import scratch_folder

if TYPE_CHECKING:
    from ..modules.registry.monitoring import Monitoring


def load(path: str | os.PathLike, version: int | None = None) -> "Model":
    """The model in service in a workspace, another of its versions, or a copied version folder."""
    config = Config(workspace=os.fspath(path)).anchored()
    model = Model(find_model(config, version), config)
    with quiet(show_progress=False):
        from ..modules.model.predictor import load_predictor

        load_predictor(model.found.folder)
    return model


class Model:
    """Each method takes a DataFrame, an Arrow table or a path."""

    def __init__(self, found: Found, config: Config) -> None:
        self.found, self.version = found, found.version
        self._config = config.model_copy(update={"beam": Config().beam})

    def predict(self, data: Any, *, interval: float | None = None, allow_skew: bool = False) -> Any:
        """`prediction`, with `probability_<class>` or, for an `interval`, `lower` and `upper`.

        A changed unit, a changed time zone or swapped columns raise `SkewError`, unless
        `allow_skew` makes them warnings like all other skew.
        """
        return self._answers(data, allow_skew, level=interval)

    def explain(
        self,
        data: Any,
        reasons: int | None = None,
        *,
        supporting: bool = False,
        allow_skew: bool = False,
    ) -> Any:
        """As `predict`, with `base_value`, `reason_1`, `reason_1_effect` and so on.

        With all reasons, as by default, the effects add up to the answer less the base value.
        `supporting` lists only those that push towards the predicted class.
        """
        reasons = len(self.found.card.inputs) if reasons is None else reasons
        return self._answers(data, allow_skew, reasons=reasons, supporting=supporting)

    def evaluate(self, data: Any) -> "Monitoring":
        """Has `metrics`, `rows`, `findings` and `status`, for rows with their true labels."""
        return evaluate(data, self.found, self._config)

    def _answers(self, data: Any, allow_skew: bool, **asked: Any) -> Any:
        import pandas as pd

        card, config = self.found.card, self._config
        chunks = card.chunks(data, config.input)
        with quiet(), scratch_beam(config) as beam:
            from ..modules.serving.batch import Extras, predict_files

            output, extras = f"{beam.scratch}/all.parquet", Extras(**asked)
            _, skew = predict_files(chunks, self.found, output, config, beam, extras)
            frame = pd.read_parquet(output).iloc[:, len(chunks[0].names) :]
        if skew.misleading and not allow_skew:
            causes = " ".join(finding.summary for finding in skew.misleading)
            raise SkewError(
                f"{causes} Mend the data, or pass allow_skew=True for the answers anyway."
            )
        for finding in skew.findings:
            warnings.warn(finding.summary, SkewWarning, stacklevel=3)
        if names := card.label.class_names:
            typed = dict(zip(names, typed_classes(card.label).to_pylist(), strict=True))
            frame["prediction"] = frame["prediction"].map(typed)
        return frame.set_axis(data.index) if isinstance(data, pd.DataFrame) else frame

    def __repr__(self) -> str:
        label = self.found.card.label
        return f'<Model: {self.found}, {label.task} on "{label.name}">'


def evaluate(data: Any, found: Found, config: Config) -> "Monitoring":
    is_path = isinstance(data, str | os.PathLike)
    sources = Sources([os.fspath(data)], config.input) if is_path else None
    with sources.unchanged() if sources else nullcontext():
        chunks = found.card.chunks(
            sources.paths if sources else data, config.input, every_row=False
        )
        with quiet(), scratch_beam(config) as beam:
            from ..modules.registry.monitoring import monitor

            return monitor(chunks, sources.files if sources else [], found, config, beam)


@contextmanager
def scratch_beam(config: Config) -> Iterator[Beam]:
    """For work outside a pipeline. Other machines' workers reach only the workspace."""
    with ExitStack() as stack:
        if config.beam.args:
            folder = Workspace(config).root / "scratch" / uuid.uuid4().hex
            stack.callback(files.remove, folder)
            yield Beam(config.beam.args, str(folder))
        else:
            yield Threads([], stack.enter_context(scratch_folder()))
