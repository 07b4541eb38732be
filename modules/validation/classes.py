"""Compares the label's classes with those that the model in service knows."""

import json
import string
from collections.abc import Iterator

from ..dataset.table import Class, Label
from ..errors import quote_values
from ..settings.gates import CheckSettings
from .findings import ACCEPT, Finding


def find_class_faults(old: Label, new: Label, limits: CheckSettings) -> Iterator[Finding]:
    before = {item.value: item for item in old.classes}
    after = {item.value: item for item in new.classes + new.strays}
    gained = [item for value, item in after.items() if value not in before]
    lost = [item for value, item in before.items() if value not in after]
    old_rows, new_rows = (sum(item.rows for item in side.values()) for side in (before, after))
    expected = f"the classes {quote_values(old.class_names)}"

    for items, rows in (gained, new_rows), (lost, old_rows):
        if not items:
            continue
        share = max(item.rows for item in items) / rows
        # A class that should have had ten rows on the other side is not absent by chance.
        common = share >= limits.rare_class and share * (old_rows + new_rows - rows) >= 10
        finding = Finding(
            check="new_class" if items is gained else "lost_class",
            column=new.name,
            expected=expected,
            found=f"{sum(item.rows for item in items):,} rows of other classes",
            examples=[item.name for item in items[:5]],
            severity="stop" if common else "report",
        )
        if items is lost:
            finding.found = f"no rows of {len(lost)} of them"
        elif respelled := _find_respellings(gained, old.classes):
            stops = all(spelled == f"{name}." for spelled, name in respelled.items())
            how = "a full stop at the end" if stops else "other punctuation"
            mapping = json.dumps({new.name: respelled}, ensure_ascii=False)
            finding.found = f"the same classes with {how}"
            finding.next_step = f"Map them in the config: `replace: {mapping}`."
            lost[:] = [item for item in lost if item.name not in respelled.values()]
        elif new.strays:
            finding.next_step = f"A binary model leaves out the rows of a third class. {ACCEPT}"
        yield finding


def _find_respellings(gained: list[Class], known: list[Class]) -> dict[str, str]:
    """Each new class as a known one, if all differ only in closing punctuation."""
    bare = {str(item.value).rstrip(string.punctuation): item.name for item in known}
    pairs = {item.name: bare.get(str(item.value).rstrip(string.punctuation), "") for item in gained}
    return pairs if all(pairs.values()) and len(bare) == len(known) else {}
