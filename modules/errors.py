"""The errors and warnings that users see, and the wording that their messages share."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """The data, the settings or the arguments cannot be used. The message says what to change.

    The command line prints the message alone, and exits with 2.

    Example:
        >>> try:
        ...     tabrail.run("no-such-file.csv", label="income")
        ... except tabrail.InputError as error:
        ...     print(error)
        no-such-file.csv: no such file or folder...
    """

    def _render_traceback_(self) -> list[str]:
        """Has IPython show the message alone too."""
        return [f"{type(self).__name__}: {self}"]


class TrainingError(RuntimeError):
    """Training has failed although the input is sound, as when a loss diverges.

    The command line prints the message, and exits with 1.

    Example:
        >>> wild = {"optimizer": "sgd", "learning_rate": 1e30, "epochs": 2}
        >>> try:
        ...     tabrail.run(rows, label="income", workspace="wild", training=wild)
        ... except tabrail.TrainingError as error:
        ...     print(error)
        The loss became NaN or infinite in epoch 1. ...
    """


def normalise_name(name: str) -> str:
    """Returns the form in which column names are compared: without case or extra spaces."""
    return " ".join(name.split()).casefold()


def match_names(names: Iterable[str], columns: Iterable[str]) -> dict[str, str]:
    """The column that each name means: its very spelling, or else the only one left that fits."""
    names, free = list(names), dict.fromkeys(columns)
    found = {name: name for name in names if name in free}
    fitting: dict[str, list[str]] = {}
    for column in (column for column in free if column not in found):
        fitting.setdefault(normalise_name(column), []).append(column)
    for name in (name for name in names if name not in free):
        if len(fitting.get(normalise_name(name), [])) == 1:
            found[name] = fitting[normalise_name(name)].pop()
    return found


def suggest_name(name: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the closest known name or else lists some."""
    names = {normalise_name(candidate): candidate for candidate in known}
    if close := difflib.get_close_matches(normalise_name(name[:200]), names, n=1):
        return f' Did you mean "{names[close[0]]}"?'
    return f" Choose from {quote_values(names.values(), most=12)}." if names else ""


def quote_values(values: Iterable[object], most: int = 5) -> str:
    """Lists values as in `"a", "b" and 3 more`, with long ones cut short."""
    texts = [str(value) for value in values]
    shown = ", ".join(f'"{text[:60]}…"' if len(text) > 60 else f'"{text}"' for text in texts[:most])
    return f"{shown} and {len(texts) - most:,} more" if len(texts) > most else shown


def format_number(value: float) -> str:
    """Every figure that people read: four digits, or a whole number with thousands marks."""
    return f"{value:,.0f}" if abs(value) >= 999.95 or not value else f"{value:#.4g}"


def find_column(name: str, columns: Iterable[str], setting: str) -> str:
    """The column that a setting means, as the data spells it."""
    if not (found := match_names([name], columns := list(columns))):
        raise InputError(
            f'{setting}: the data has no column "{name}".{suggest_name(name, columns)}'
        )
    return found[name]


class DataRefused(Exception):
    """The data gate has stopped the run."""


class SkewError(InputError):
    """The rows to score have a changed unit, a changed time zone or swapped columns.

    Their answers would be wrong. With `allow_skew=True` it is a `SkewWarning`.

    Example:
        >>> try:
        ...     tabrail.load("workspace").predict(rows.assign(age=rows.age * 12))
        ... except tabrail.SkewError as error:
        ...     print(error)
        Column "age": expected values around 38, found values 12 times that, ...
    """


class SkewWarning(UserWarning):
    """The rows that were scored differ from those that the model was trained on.

    Example:
        >>> import warnings
        >>> with warnings.catch_warnings(record=True) as caught:
        ...     warnings.simplefilter("always", tabrail.SkewWarning)
        ...     answers = tabrail.load("workspace").predict({"age": 400})
        >>> print(caught[0].message)
        Column "age": expected values from 17 to 90, as in training, ...
    """
