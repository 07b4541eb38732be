"""Infers the type and spelling of one column, and says why where it cannot."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any

from ..errors import InputError, quote_values
from ..settings.reading import InputSettings, Kind
from .columns import (
    DATE_ORDERS,
    DECIMALS,
    NOUNS,
    TRUTH,
    Column,
    build_rules,
    find_boolean_pair,
    get_for_column,
)
from .dates import LAST_YEAR, infer_last_year, infer_number_format
from .shapes import Shape
from .surveying import EXAMPLES, Count, Survey, add

_MISSING = ("blank", "no_value", "null", "infinite")
_STRAY_SHARE = 0.05
_FEW_WORDS = 3
_FEW_YEARS = 5


@dataclass(frozen=True)
class Conflict:
    """Cells that do not fit the kind that the schema gives their column."""

    column: str
    expected: Kind
    found: Kind
    examples: list[str]
    message: str


class ColumnType:
    def __init__(
        self, name: str, surveyed: Survey, settings: InputSettings, known: Column | None
    ) -> None:
        self.name, self.surveyed, self.known = name, surveyed, known
        self.shapes = surveyed.columns[name]
        self.rules = build_rules(name, settings, known)
        kinds = {shape.kind for shape in self.shapes} - set(_MISSING)
        # Among 1:02:10, the 59 of 59:30 is not hours.
        is_clock = kinds == {"clock"} and len({shape.fits for shape in self.shapes} - {()}) < 2
        self.unit = known.unit if known else "clock" if is_clock else None
        if self.unit:
            self.shapes = {
                Shape("number", (), DECIMALS, "", ":") if shape.kind == "clock" else shape: count
                for shape, count in self.shapes.items()
            }
        self.notes: list[str] = []
        self.conflict: Conflict | None = None
        dated: Kind | None = "datetime" if get_for_column(settings.date_formats, name) else None
        chosen = get_for_column(settings.types, name) or dated
        self.is_inferred, self.kind = not (chosen or known), self._infer_kind(chosen)

    def column(self, shown: set[str], changed: set[str]) -> Column:
        """Where its own cells leave the spelling open, a column follows the others.

        `shown` holds the decimal marks and date orders that some column's cells prove, and
        `changed` the marks among them that differ from the schema's.
        """
        try:
            return self._infer_column(shown, changed)
        except InputError:
            if not self.conflict:
                raise
            # The changed type is what the user has to hear about, not how it is spelled.
            self.conflict = replace(self.conflict, found="text")
            return Column(self.conflict.column, "text")

    def _infer_column(self, shown: set[str], changed: set[str]) -> Column:
        known = self.known if self.known and self.known.kind == self.kind else None
        boolean = known.boolean if known else self._infer_boolean()
        column = Column(self.known.name if self.known else self.name, self.kind, boolean=boolean)
        if (
            self.is_inferred
            and self.kind == "number"
            and (reason := self._find_reason_for_text(shown))
        ):
            self._note_text(reason, "number")
            column = replace(column, kind="text")
        if column.kind == "text":
            has_nulls = Shape("null") in self.shapes
            return replace(column, null=known.null if known else "mysql" if has_nulls else None)
        if infinite := self._count(lambda shape: shape.kind == "infinite"):
            self._note(f"has {infinite:,} infinite values, which count as missing.")
        if self.kind == "datetime":
            order = self._infer_date_order(known, shown.intersection(DATE_ORDERS))
            column = replace(
                column,
                date_order=order,
                date_format=self.rules.date_format,
                clock=known.clock if known else None,
                zones=tuple(sorted({shape.zone for shape in self.shapes} - {""})),
            )
            return replace(
                column, last_year=known.last_year if known else self._infer_last_year(order)
            )
        if self.is_inferred:
            self._suggest_date_format()
        decimal = self._infer_decimal(known, changed if known else shown.intersection(DECIMALS))
        if len(signs := self._list_currencies()) > 1:
            self._note(
                f"mixes the currencies {quote_values(signs)}. The amounts are not converted."
            )
        fractions = any(
            (shape.fits[0] if len(shape.fits) == 1 else decimal) in shape.fractional
            for shape in self.shapes
        )
        integer = not fractions and (known is None or known.integer)
        return replace(column, integer=integer, decimal=decimal, unit=self.unit)

    def _list_currencies(self) -> list[str]:
        return sorted({shape.currency for shape in self.shapes} - {""})

    def _find_reason_for_text(self, shown: set[str]) -> str | None:
        """Why cells that could all be numbers are more likely text."""
        if len(signs := self._list_currencies()) > 1:
            return f"it mixes the currencies {quote_values(signs)}"
        commas = self._select(lambda shape: shape.fits == (",",))
        if commas.cells and "." in shown - self.spellings and len(self.rules.decimals) > 1:
            piece = self.surveyed.chunks[commas.examples[0].chunk].pieces[0]
            if piece.separator == "," and not signs:
                example = quote_values(_list_examples(commas)[:1])
                return f"beside decimal points, {example} looks like a list"
        return None

    def _infer_last_year(self, order: str | None) -> int:
        years = {shape.short_year for shape in self.shapes if shape.short_year is not None}
        if not years or order == "year_first":
            return LAST_YEAR
        if (last := infer_last_year(years, date.today().year)) != LAST_YEAR:
            self._note(f"has two-digit years, which are read as {last - 99} to {last}.")
        return last

    def _suggest_date_format(self) -> None:
        values = _list_examples(self._select_kind("number"))
        if len(values) > 2 and (found := infer_number_format(self.name, values)):
            self._note(
                "is read as numbers, but may hold dates. For calendar features, set "
                f'input.date_formats.{self.name} to "{found}".'
            )

    def missing(self, column: Column) -> int:
        kinds = (
            _MISSING
            if column.kind != "text" or column.boolean
            else ["blank", column.null and "null"]
        )
        return self._count(lambda shape: shape.kind in kinds)

    def _infer_boolean(self) -> str | None:
        values = _list_examples(self._select(lambda shape: shape.kind not in _MISSING))
        return find_boolean_pair(values) if len(values) < EXAMPLES else None

    @cached_property
    def spellings(self) -> set[str]:
        """The decimal marks or date orders that some cell cannot be read without."""
        return {s.fits[0] for s in self.shapes if s.kind == self.kind and len(s.fits) == 1}

    def _infer_kind(self, chosen: Kind | None) -> Kind:
        known = self.known
        if not (kind := chosen or (known and known.kind)):
            return self._infer(refuse=True)
        misfits = self._count_misfits(kind, exact=bool(known and known.integer and not chosen))
        words = [value.lower() for value in _list_examples(misfits)]
        respelled = known and known.boolean and len(words) < EXAMPLES and TRUTH.keys() >= set(words)
        if kind == "text" or not misfits.cells or respelled:
            return kind
        if not known or known.kind != kind:
            raise InputError(
                self._describe_misfits(misfits, f"the config says it is {NOUNS[kind]}")
            )
        found = self._infer(refuse=False)
        self.notes.clear()
        message = self._describe_misfits(misfits, f"the schema says it is {NOUNS[kind]}")
        self.conflict = Conflict(known.name, kind, found, _list_examples(misfits)[:5], message)
        return found

    def _infer(self, *, refuse: bool) -> Kind:
        numbers, times = self._select_kind("number"), self._select_kind("datetime")
        kind: Kind = "number" if numbers.cells >= times.cells else "datetime"
        fitting = numbers if kind == "number" else times
        others = self._count_misfits(kind)
        if (odd := self._select(lambda shape: bool(shape.oddity))).cells and kind == "number":
            if fitting.cells > others.cells:
                self._note_text(
                    f"{quote_values(_list_examples(odd)[:2])} would lose digits as a number", kind
                )
            return "text"
        if others.cells and self._infer_boolean():
            return "text"
        if not others.cells:
            return kind if fitting.cells else "text"
        if fitting.cells > others.cells and refuse and self._are_strays(others, fitting):
            raise InputError(
                self._describe_misfits(others, f"{fitting.cells:,} other cells hold {NOUNS[kind]}")
                + " Remove the row if it holds totals or units. "
                + f"To read the column as text, set input.types.{self.name} to text."
            )
        if (clocks := self._select_kind("clock")).cells == others.cells:
            examples = quote_values(_list_examples(clocks)[:3])
            self._note(f"is read as text: write all of {examples} as h:mm:ss.")
            return "text"
        amounts = self._select_kind("amount")
        if 2 * amounts.cells > others.cells + fitting.cells:
            examples = quote_values(_list_examples(amounts)[:2])
            self._note(f"is read as text, because of the units in {examples}.")
        elif 4 * fitting.cells >= others.cells:
            self._note_text(
                f"not every cell is {NOUNS[kind]}: {quote_values(_list_examples(others)[:3])}", kind
            )
        return "text"

    def _are_strays(self, others: Count, fitting: Count) -> bool:
        """Whether odd cells are slips or markers, and not codes or a scale like 1, 2, 3+."""
        if len(self._select_kind("code").examples) > _FEW_WORDS:
            return False
        rare = others.cells <= max(1, _STRAY_SHARE * (others.cells + fitting.cells))
        return rare or (len(others.examples) <= _FEW_WORDS and len(fitting.examples) == EXAMPLES)

    def _infer_decimal(self, known: Column | None, shown: set[str]) -> Any:
        if len(self.rules.decimals) == 1:
            return self.rules.decimals[0]
        ambiguous = self._select(lambda shape: len(shape.fits) > 1)
        if not ambiguous.cells:
            return known.decimal if known else _get_only(self.spellings) or _get_only(shown) or "."
        example = ambiguous.examples[0]
        separator = self.surveyed.chunks[example.chunk].pieces[0].separator
        # Without any proof, a point is decimal except in files made for decimal commas.
        usual = separator == "," or (separator != ";" and "." in example.value)
        guess = _get_only(shown) or (known.decimal if known else "." if usual else None)
        if not (mark := _get_only(self.spellings) if self.spellings else guess):
            raise InputError(
                f"{self._cite(ambiguous)}, where the mark may be decimal or may group thousands. "
                'Set input.decimal to "." or ",".'
            )
        if not (self.spellings or mark in example.value):
            self._note(f'has "{example.value}", read as thousands. If not, set input.decimal.')
        return mark

    def _infer_date_order(self, known: Column | None, shown: set[str]) -> Any:
        if len(self.rules.date_orders) == 1:
            return self.rules.date_orders[0]
        saved = known.date_order if known else None
        ambiguous = self._select(lambda shape: len(shape.fits) > 1)
        fits = [set(shape.fits) for shape in self.shapes if shape.kind == "datetime" and shape.fits]
        possible = set.intersection(*fits) if fits else set()
        order = saved or _get_only(possible) or _get_only(possible & shown)
        if {"day_first", "month_first"} <= self.spellings and not saved:
            first = self._select(lambda shape: shape.fits == ("day_first",))
            second = self._select(lambda shape: shape.fits == ("month_first",))
            raise InputError(
                f"{self._cite(second)}, with the month first, but also "
                f'"{first.examples[0].value}", with the day first. Write all dates one way.'
            )
        if ambiguous.cells and not order:
            options = sorted(possible or set.union(*fits))
            parts = " or the ".join(option.removesuffix("_first") for option in options)
            raise InputError(
                f"{self._cite(ambiguous)}, which may have the {parts} first. "
                f"Set input.date_order to {' or '.join(options)}."
            )
        if not known:
            self._refuse_possible_years()
        if known and saved and ambiguous.cells and self.spellings - {saved}:
            turned = self._select(lambda shape: len(shape.fits) == 1 and saved not in shape.fits)
            message = (
                f"{self._cite(turned)}, but the schema says its dates are "
                f"{saved.replace('_', ' ')}. Fix the dates, or set input.date_order."
            )
            self.conflict = Conflict(
                known.name, self.kind, self.kind, _list_examples(turned)[:5], message
            )
            return _get_only(self.spellings) or saved
        return order

    def _refuse_possible_years(self) -> None:
        """Refuses dates whose first two digits may be the year.

        25/06/03 and 25/07/29 lie weeks apart if the year is first, and decades if it is last.
        """
        dated = [shape for shape in self.shapes if shape.kind == "datetime"]
        firsts = [shape.other_year for shape in dated if shape.other_year is not None]
        lasts = [shape.short_year for shape in dated if shape.short_year is not None]
        if not dated or len(firsts) < len(dated) or max(firsts) > date.today().year % 100 + 5:
            return
        if max(lasts) - min(lasts) > max(max(firsts) - min(firsts), _FEW_YEARS):
            cells = self._select_kind("datetime")
            year_first = "input.date_order to year_first"
            if "." in cells.examples[0].value[:3]:
                year_first = f'input.date_formats.{self.name} to "%y.%m.%d"'
            raise InputError(
                f"{self._cite(cells)}, which may have the year or the day first. "
                f"Set {year_first}, or input.date_order to day_first."
            )

    def _select(self, wanted: Callable[[Shape], bool]) -> Count:
        return add([count for shape, count in self.shapes.items() if wanted(shape)])

    def _select_kind(self, kind: str) -> Count:
        return self._select(lambda shape: shape.kind == kind)

    def _count(self, wanted: Callable[[Shape], bool]) -> int:
        return self._select(wanted).cells

    def _count_misfits(self, kind: Kind, *, exact: bool = False) -> Count:
        fine = (kind, *_MISSING)
        return self._select(lambda s: s.kind not in fine or (exact and s.oddity == "long"))

    def _cite(self, count: Count) -> str:
        example = count.examples[0]
        place = self.surveyed.chunks[example.chunk].place(self.name, example.value)
        return f'{place}: column "{self.name}" holds {quote_values([example.value])}'

    def _describe_misfits(self, misfits: Count, reason: str) -> str:
        values = _list_examples(misfits)
        advice = "Fix the cell"
        if misfits.cells > 1:
            advice = (
                f"{misfits.cells:,} cells do not fit: {quote_values(values[:5])}. Fix the cells"
            )
        return (
            f"{self._cite(misfits)}, but {reason}. {advice}, "
            f"or list {quote_values(values[:1])} under input.missing_values."
        )

    def _note(self, text: str) -> None:
        self.notes.append(f'Column "{self.name}" {text}')

    def _note_text(self, reason: str, kind: Kind) -> None:
        self._note(
            f"is read as text, because {reason}. To change that, set input.types.{self.name} "
            f"to {kind}."
        )


def _list_examples(count: Count) -> list[str]:
    return [example.value for example in count.examples]


def _get_only(options: set[str]) -> str | None:
    return next(iter(options)) if len(options) == 1 else None
