"""Which columns the model takes, and how each is encoded."""

from pydantic import BaseModel

from ..errors import InputError, find_column
from ..settings.config import Config
from ..settings.preprocessing import NUMBER_OPTIONS, ColumnSettings, Cross
from ..tables.roles import is_prose
from ..tables.table import Table

MOST_ONE_HOT = 1000


class Plan(BaseModel):
    """`preprocessing_fn`'s `custom_config`. Columns in `carry` pass through unchanged."""

    kinds: dict[str, str]
    options: dict[str, ColumnSettings] = {}
    crosses: list[Cross] = []
    replace: dict[str, dict[str, str | None]] = {}
    carry: list[str] = []

    def of(self, name: str) -> ColumnSettings:
        return self.options.get(name, _DEFAULTS)

    def names(self, kind: str) -> list[str]:
        return [name for name in self.kinds if self.kinds[name] == kind]


_DEFAULTS = ColumnSettings()


def make_plan(table: Table, config: Config) -> Plan:
    weight = config.weight and table.find(config.weight, "weight")
    if weight and table.kinds[weight] != "number":
        raise InputError(f'weight: "{weight}" must hold numbers.')
    aside = {weight, *(table.find(name, "protected") for name in config.protected)}
    options = {table.find(name, "columns"): given for name, given in config.columns.items()}
    # Options of its own bring back a column that only looked like an id.
    wanted = {*table.usable, *(n for n in options if table.left_out.get(n) == "id-like")} - aside
    kinds = {name: table.kinds[name] for name in sorted(wanted)}
    if not kinds:
        raise InputError("No column is left to learn from, once protected ones are kept out.")
    options = {name: options[name] for name in options if name in kinds}
    for name, kind in kinds.items():
        given = options.get(name, _DEFAULTS)
        asked = set(given.model_dump(exclude_defaults=True))
        allowed = {"number": NUMBER_OPTIONS, "text": asked - NUMBER_OPTIONS}.get(kind, set())
        if wrong := asked - allowed:
            raise InputError(f"columns.{name}: `{min(wrong)}` does not apply to a {kind} column.")
        if given.encoding == "one_hot":
            width = min(given.top_k, table.summaries[name].distinct, MOST_ONE_HOT)
            options[name] = given.model_copy(update={"top_k": width})
        elif not (given.encoding or given.levels) and is_prose(table.summaries[name]):
            options[name] = given.model_copy(update={"encoding": "words"})
    crosses = [
        cross.model_copy(
            update={"columns": [model_column(n, kinds, "crosses") for n in cross.columns]}
        )
        for cross in config.crosses
    ]
    replace = {name: pairs for name, pairs in table.replace.items() if name in kinds}
    carry = [table.target.name, *filter(None, [weight])]
    return Plan(kinds=kinds, options=options, crosses=crosses, replace=replace, carry=carry)


def model_column(name: str, kinds: dict[str, str], setting: str) -> str:
    try:
        return find_column(name, kinds, setting)
    except InputError:
        raise InputError(
            f'{setting}: "{name}" is not among the columns that the model uses.'
        ) from None
