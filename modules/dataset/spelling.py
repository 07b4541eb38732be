"""What each spelling of a cell means: one table of rules, for Arrow and for the exported graph.

A text cell is lowered and rewritten by `FOLDS`. It is then looked up in `exact` and, failing that,
rewritten by `BARE_CODE` and looked up in `loose`. The empty string is missing.
"""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from ..reading import Column, InputSettings, convert
from ..reading.columns import NO_VALUES, TRUTH, build_rules, find_boolean_pair
from ..reading.text import SPACE, tidy

_EDGE = "[" + "".join(rf"\x{{{ord(char):x}}}" for char in SPACE) + "]+"
# RE2 rewrites. The two letters are those that Arrow and TensorFlow lower differently.
FOLDS = [
    (r"[\s\p{Z}]+", " "),
    ("ς", "σ"),
    ("i\u0307", "i"),
    (f"^{_EDGE}|{_EDGE}$", ""),
    (r"^\?$", ""),
]
BARE_CODE = (r"^(-?)0*([0-9]+)(?:\.0*|(\.[0-9]*[1-9])0*)?$", r"\1\2\3")
"""Takes off the zeros that a code gains or loses as a number: 02134 and 2134.0 become 2134."""
UNSPACED = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}])"
"""A character of a script that puts no spaces between words."""


def fold(texts: pa.Array | Sequence[str]) -> pa.Array:
    """Unifies case and spacing."""
    folded = pc.utf8_lower(pa.array(texts, pa.string()))
    for pattern, rewrite in FOLDS:
        folded = pc.replace_substring_regex(folded, pattern, rewrite)
    return folded


def _strip_zeros(texts: pa.Array | Sequence[str]) -> pa.Array:
    return pc.replace_substring_regex(pa.array(texts, pa.string()), *BARE_CODE)


class Spelling(BaseModel):
    """One column's rules."""

    missing: list[float] = []  # Numbers or times that stand for missing.
    exact: dict[str, str] = {}  # Missing markers and `replace`.
    known: list[str] = []  # Values that may come back respelled.
    boolean: str | None = None

    @cached_property
    def loose(self) -> dict[str, str]:
        """The meaning of each other spelling that only one known value fits."""
        meanings = {value: value for value in [*self.known, *self.exact.values()]} | self.exact
        fitting: dict[str, set[str]] = {}
        for bare, meant in zip(
            _strip_zeros(list(meanings)).to_pylist(), meanings.values(), strict=True
        ):
            for form in bare, unicodedata.normalize("NFD", bare):
                if self.known or form != bare:
                    fitting.setdefault(form, set()).add(meant)
        loose = {form: meant.pop() for form, meant in fitting.items() if form and len(meant) == 1}
        if pair := self.boolean and [meanings.get(word, word) for word in self.boolean.split("/")]:
            truths = {word: pair[true] for word, true in TRUTH.items()}
            loose = loose | dict.fromkeys(NO_VALUES, "") | truths
            loose |= {value: value for value in self.exact.values()}
        return loose

    def __call__(self, column: pa.Array) -> pa.Array:
        """A typed column in canonical values."""
        if pa.types.is_timestamp(column.type):
            column = pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), 1e6)
        if not pa.types.is_string(column.type):
            if not self.missing:
                return column
            marked = np.isin(column.to_numpy(zero_copy_only=False), self.missing)
            return pc.if_else(marked, None, column)
        coded = column.dictionary_encode()
        texts = fold(coded.dictionary)
        if self.exact or self.loose:
            texts = pc.coalesce(
                _look_up(texts, self.exact), _look_up(_strip_zeros(texts), self.loose), texts
            )
        texts = pc.if_else(pc.equal(texts, ""), None, texts)
        return column if texts.equals(coded.dictionary) else texts.take(coded.indices)


def _look_up(texts: pa.Array, table: Mapping[str, str]) -> pa.Array:
    keys, values = (pa.array(list(part), pa.string()) for part in (table, table.values()))
    return values.take(pc.index_in(texts, keys))


def build_spelling(
    column: Column, settings: InputSettings, pairs: Mapping[str, str | None], earlier: Spelling
) -> Spelling:
    """Builds a column's spelling rules.

    `pairs` are the column's `replace`, and `earlier` has the values that are known.
    """
    markers = sorted(build_rules(column.name, settings, column).missing - {"", "?"})
    if column.kind != "text":
        values = read_markers(column, settings, markers) if markers else []
        return Spelling(missing=sorted({value for value in values if value is not None}))
    exact = {}
    if markers or pairs:
        old, new = ([tidy(text or "") for text in side] for side in (pairs, pairs.values()))
        exact = dict(zip(fold(old).to_pylist(), fold(new).to_pylist(), strict=True))
        marked = dict.fromkeys(fold(markers).to_pylist(), "")
        exact = {old: marked.get(new, new) for old, new in exact.items() if old} | marked
    return Spelling(exact=exact, known=earlier.known, boolean=column.boolean or earlier.boolean)


def read_markers(column: Column, settings: InputSettings, markers: list[str]) -> list[float | None]:
    """The number or time that each missing marker spells, or None for a word."""
    plain, cells = settings.model_copy(update={"missing_values": []}), {column.name: markers}
    typed = convert(pa.record_batch(cells), [replace(column, integer=False)], plain, lenient=True)
    return Spelling()(typed[0]).to_pylist()


def with_known_values(spelling: Spelling, values: pa.Array) -> Spelling:
    """Returns the rules with the column's values, so that a respelled one is recognised."""
    pair = find_boolean_pair(values.to_pylist()) if len(values) == 2 else None
    codes_or_accents = rf"{BARE_CODE[0]}|^.{{0,40}}[^\x00-\x7f].{{0,40}}$"
    known = values.filter(pc.match_substring_regex(values, codes_or_accents)).to_pylist()
    return Spelling(exact=spelling.exact, known=sorted(known), boolean=spelling.boolean or pair)
