"""Checks that need no earlier data: can this table be learned from, and honestly?"""

import difflib
import math
import re
from collections.abc import Iterator

from ..dataset.canonical import format_value
from ..dataset.table import Table
from ..settings.gates import ValidationSettings
from .column_checks import list_examples
from .findings import Finding

KEYS = {
    key: (row, place + row / 2)
    for row, keys in enumerate(["qwertyuiop", "asdfghjkl", "zxcvbnm"])
    for place, key in enumerate(keys)
}


def find_obstacles(table: Table, settings: ValidationSettings) -> Iterator[Finding]:
    label, rows = table.target, sum(table.rows.values())

    def finding(column: str | None, expected: str, found: str, next_step: str) -> Finding:
        cells = list_examples(table.summaries[column]) if column else []
        texts: dict = {"expected": expected, "found": found, "next_step": next_step}
        return Finding(check="not_learnable", column=column, examples=cells, **texts)

    if table.summaries[label.name].distinct < 2:
        yield finding(label.name, "two or more values", "one class", "Add rows with other labels.")
    if label.task == "regression" and table.kinds[label.name] != "number":
        yield finding(label.name, "numbers", "other cells", "Mend the label's cells.")
    if rows < settings.min_rows:
        expected = f"at least {settings.min_rows} labelled rows"
        yield finding(None, expected, f"too few rows: {rows}", "Add more rows.")
    elif empty := [name for name, count in table.rows.items() if not count]:
        found = f"none in {' or '.join(empty)}"
        yield finding(None, "rows in every split", found, "Add rows or groups, or change `split`.")
    elif not table.usable:
        found = f"only {' or '.join(sorted(set(table.left_out.values()))) or 'no other'} columns"
        yield finding(None, "a column to learn from", found, "Add columns.")


def report_odd_labels(table: Table, reference: Table | None) -> Iterator[Finding]:
    """Reports labels that would outweigh all others in a squared loss, unless accepted."""
    label = table.label.name if table.label else ""
    known = (
        reference.summaries[label].percentiles if reference and label in reference.summaries else []
    )
    for is_total, check in (True, "row_of_totals"), (False, "wild_label"):
        found = [item for item in table.odd_labels if item.is_total == is_total]
        if found := [item for item in found if not (known and known[0] <= item.value <= known[-1])]:
            what = "the sum of its file's other rows" if is_total else "far beyond all other labels"
            mend = (
                "Remove the row of totals."
                if is_total
                else f"Mend it, or list it under input.missing_values. "
                f"If it is true, set validation.severity.{check} to report."
            )
            yield Finding(
                check=check,
                column=label,
                expected="one case in each row" if is_total else "labels of a like size",
                found=f"that {found[0].value:.15g} is {what}, at {found[0].place}",
                examples=[
                    f"{item.value:.15g} at {item.place.removeprefix(table.folder)}"
                    for item in found[1:]
                ],
                next_step=mend,
                files=list(dict.fromkeys(item.file for item in found)),
            )


def report_wild_dates(table: Table, reference: Table | None) -> Iterator[Finding]:
    """Reports dates far from the others that the rows are split by, unless accepted."""
    name = table.time_axis or (reference and reference.time_axis) or ""
    known = reference.summaries[name].percentiles if reference and name in reference.kinds else []
    found = [
        c
        for c in table.wild_dates.get(name, [])
        if not (known and known[0] <= c.value <= known[-1])
    ]
    if found:
        cells = [f"{format_value(cell.value, table.kinds[name])} at {cell.place}" for cell in found]
        yield Finding(
            check="wild_date",
            column=name,
            expected="dates that follow on from each other",
            found=f"one far from all the others: {cells[0]}",
            examples=cells[1:],
            next_step="Mend it. If it is true, set validation.severity.wild_date to report.",
            files=list(dict.fromkeys(cell.file for cell in found)),
        )


def find_typos(table: Table) -> Iterator[Finding]:
    """Reports rare spellings that are close to a common one. They are never merged."""
    for name in [*table.usable, table.target.name]:
        counts = {v: n for v, n in table.summaries[name].values.items() if len(v) >= 5}
        pairs = []
        for rare, count in counts.items() if len(counts) <= 300 else ():
            digits = re.sub(r"\D", "", rare)
            common = [v for v, n in counts.items() if n >= 5 * count and rare != v]
            for close in difflib.get_close_matches(rare, common, n=1, cutoff=0.8):
                if _is_a_slip(rare, close) and re.sub(r"\D", "", close) == digits:
                    pairs.append(f"{rare} beside {close}")
        if pairs:
            yield Finding(
                check="likely_typo",
                column=name,
                expected="one spelling for each category",
                found="likely typos",
                examples=pairs[:5],
                next_step="If they are typos, map them with `replace` in the config.",
            )


def _is_a_slip(rare: str, common: str) -> bool:
    """One letter lost, added or moved, or typed in place of a vowel, an accent or a near key."""
    same = sum(
        block.size for block in difflib.SequenceMatcher(None, rare, common).get_matching_blocks()
    )
    changed = [pair for pair in zip(rare, common, strict=False) if pair[0] != pair[1]]
    if len(rare) != len(common) or len(changed) > 1:
        return same >= max(len(rare), len(common)) - 1
    (one, other), letters = changed[0], set(changed[0])
    if (
        not letters <= KEYS.keys()
        or letters <= set("aeiouy")
        or letters <= set("sz")
        or letters <= set("ck")
    ):
        return True
    return math.dist(KEYS[one], KEYS[other]) < 1.5
