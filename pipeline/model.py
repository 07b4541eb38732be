"""A trained model in Python: its predictions, their reasons, and its metrics on new labels."""

import os
import uuid
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..modules.dataset.labels import cast_classes
from ..modules.dataset.sources import Sources
from ..modules.errors import InputError, SkewError, SkewWarning
from ..modules.model.answers import Extras, compute_answers
from ..modules.registry.model_lookup import Found, find_model
from ..modules.registry.workspace import Workspace
from ..modules.settings.config import Config
from ..modules.support import files
from ..modules.support.logs import import_quietly
from ..modules.support.parallel import Beam, Threads
from ..modules.support.scratch import scratch_folder
from ..modules.validation.findings import Findings
from .arguments import as_records, as_table, is_path

if TYPE_CHECKING:
    import pandas as pd

    from ..modules.registry.late_labels import Monitoring


def load(path: str | os.PathLike, version: int | None = None) -> "Model":
    """Opens a model that was trained earlier. It imports TensorFlow, but not TFX.

    Args:
        path: A workspace, or a version's folder that was copied out of `serving/`.
        version: One of the workspace's versions. By default it is the one in service.

    Returns:
        The model.

    Raises:
        InputError: The path holds no model, or not that version.

    Example:
        >>> tabrail.load("workspace")
        <Model: version 1, binary on "income">
    """
    if not is_path(path):
        raise InputError(f"load takes the path of a workspace, not a {type(path).__name__}.")
    config = Config(workspace=os.fspath(path)).anchored()
    return Model(find_model(config, version), config)


class Model:
    """A trained model, as `load` returns it. Several threads may use it at once.

    Attributes:
        version: Its number in the workspace, or None for a copied folder.

    Example:
        >>> tabrail.load("workspace").version
        1
    """

    def __init__(self, found: Found, config: Config) -> None:
        self.found, self.version = found, found.version
        self._config = config.model_copy(update={"beam": Config().beam})
        self._reader = found.card.reader(config.input)
        predictors = import_quietly("..modules.model.predictor", __package__)
        self._predictor = predictors.load_predictor(found.folder)

    def predict(
        self, data: Any, *, interval: float | None = None, allow_skew: bool = False
    ) -> "pd.DataFrame":
        """Scores rows.

        Args:
            data: A DataFrame, an Arrow table, a path, a dict of one row's cells, a dict of columns
                or a list of dicts. A cell that a row's dict leaves out is missing.
            interval: For a regression: the share of labels that an interval should hold.
            allow_skew: Whether to warn where a `SkewError` would be raised.

        Returns:
            A row for each one given, with `prediction` in the label's own type. Classes add
            `probability_<class>`, and an interval adds `lower` and `upper`.

        Raises:
            InputError: A column is lost, a cell has the wrong type, or a required one is missing.
            SkewError: The rows have a changed unit, a changed time zone or swapped columns. Other
                skew is a `SkewWarning`.

        Example:
            >>> answers = tabrail.load("workspace").predict({"age": 19, "education": "11th"})
            >>> answers.columns.tolist()
            ['prediction', 'probability_<=50K', 'probability_>50K']
        """
        return self._answer(data, Extras(level=interval), allow_skew)

    def explain(
        self,
        data: Any,
        reasons: int | None = None,
        *,
        supporting: bool = False,
        allow_skew: bool = False,
    ) -> "pd.DataFrame":
        """Scores rows, and names the columns that move each answer most.

        Args:
            data: The rows, as for `predict`.
            reasons: How many reasons each row gets. By default it gets all, and their effects then
                add up to the answer less the base value.
            supporting: Whether to list only those that push towards the predicted class.
            allow_skew: Whether to warn where a `SkewError` would be raised.

        Returns:
            The columns of `predict`, with `base_value`, `reason_1`, `reason_1_effect` and so on.

        Raises:
            InputError: As for `predict`, or `supporting` is asked of a regression.

        Example:
            >>> answers = tabrail.load("workspace").explain(rows.head(3), reasons=1)
            >>> answers.columns[-3:].tolist()
            ['base_value', 'reason_1', 'reason_1_effect']
        """
        reasons = len(self.found.card.inputs) if reasons is None else reasons
        return self._answer(data, Extras(reasons=reasons, supporting=supporting), allow_skew)

    def evaluate(self, data: Any) -> "Monitoring":
        """Scores the model on rows whose true labels are known. It writes no report.

        Args:
            data: The rows with their label, in any form that `predict` takes. Those that the model
                has learned are left out.

        Returns:
            An object with `metrics`, `rows`, `left_out`, `findings` and `status`.

        Raises:
            InputError: The label is absent, no rows are left, or the rows do not suit the model.

        Example:
            >>> found = tabrail.load("workspace").evaluate(later_rows)
            >>> found.status, found.metrics["auc"] > 0.8
            ('ok', True)
        """
        return evaluate(as_table(data), self.found, self._config)

    def _answer(self, data: Any, extras: Extras, allow_skew: bool) -> "pd.DataFrame":
        import pandas as pd

        from ..modules.model.single_row import fill_absent_cells, take_plain_cells

        is_frame, card, cells = isinstance(data, pd.DataFrame), self.found.card, None
        if records := as_records(data):
            data = fill_absent_cells(records, card)
        if (records or is_frame) and len(data) == 1:
            cells = take_plain_cells(data if is_frame else data[0], card)
        if cells:
            answers, skew = self._score_row(cells, extras)
        else:
            answers, skew = self._score_table(as_table(data), extras)
        if skew.misleading and not allow_skew:
            causes = " ".join(finding.summary for finding in skew.misleading)
            raise SkewError(
                f"{causes} Mend the data, or pass allow_skew=True for the answers anyway."
            )
        for finding in skew.findings:
            warnings.warn(finding.summary, SkewWarning, stacklevel=3)
        if card.label.classes:
            names, values = self._classes
            answers["prediction"] = values[names.get_indexer(answers["prediction"])]
        return pd.DataFrame(answers, index=data.index if is_frame else None)

    def _score_row(self, cells: dict[str, list], extras: Extras) -> tuple[dict[str, Any], Findings]:
        """One row has no distribution to compare, so only a number far out of range is skew."""
        import numpy as np

        from ..modules.registry.skew import grade_skew

        card, (values, packed) = self.found.card, self._predictor.convert(cells, 1, self._reader)
        answers = compute_answers(self._predictor, packed, extras)
        skew = grade_skew([], card.find_extremes(values), card, self._config)
        return {name: np.asarray(column) for name, column in answers.items()}, skew

    def _score_table(self, data: Any, extras: Extras) -> tuple[dict[str, Any], Findings]:
        import pandas as pd

        from ..modules.serving.batch import predict_files

        chunks = self.found.card.chunks(data, self._config.input)
        with open_scratch_beam(self._config) as beam:
            output = f"{beam.scratch}/all.parquet"
            _, skew = predict_files(chunks, self.found, output, self._config, beam, extras)
            frame = pd.read_parquet(output).iloc[:, len(chunks[0].names) :]
        return {name: column.to_numpy() for name, column in frame.items()}, skew

    @cached_property
    def _classes(self) -> tuple[Any, Any]:
        """The classes' names, and their values in the label's own type."""
        import pandas as pd

        label = self.found.card.label
        return pd.Index(label.class_names), pd.Series(cast_classes(label).to_pylist()).to_numpy()

    def __repr__(self) -> str:
        label = self.found.card.label
        return f'<Model: {self.found}, {label.task} on "{label.name}">'


def evaluate(data: Any, found: Found, config: Config, against: Found | None = None) -> "Monitoring":
    sources = Sources([os.fspath(data)], config.input) if is_path(data) else None
    with sources.unchanged() if sources else nullcontext():
        given = sources.paths if sources else data
        chunks = found.card.chunks(given, config.input, every_row=False)
        if against:
            against.card.require_columns(chunks[0])
        monitoring = import_quietly("..modules.registry.late_labels", __package__)
        with open_scratch_beam(config) as beam:
            hashed = sources.files if sources else []
            return monitoring.monitor(chunks, hashed, found, config, beam, against)


@contextmanager
def open_scratch_beam(config: Config) -> Iterator[Beam]:
    """Gives a runner for work outside a pipeline, with a scratch folder.

    For work outside a pipeline. Other machines' workers reach only the workspace.
    """
    with ExitStack() as stack:
        if config.beam.args:
            folder = Workspace(config).root / "scratch" / uuid.uuid4().hex
            stack.callback(files.remove, folder)
            yield Beam(config.beam.args, str(folder))
        else:
            yield Threads([], stack.enter_context(scratch_folder()))
