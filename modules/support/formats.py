"""The format of a workspace's records, and the migration from format 1.

A record is migrated in memory whenever it is read, so a release is never rewritten, and a
workspace that is read-only opens too. Format 1 has two forms: that of tabrail 0.1, and that of 0.2,
which added fields under the same number.
"""

import json
import math
from collections.abc import Callable
from typing import Any, Self

from pydantic import BaseModel

from ..errors import InputError
from .files import Path, list_children

FORMAT = 2
EARLY_READING = {"code_page": "cp1252", "quote": '"'}
"""What tabrail 0.1 took for granted. Its workspaces and models keep reading so."""

Record = dict[str, Any]


class Stored(BaseModel):
    """A record that later releases of tabrail must be able to read."""

    format: int = FORMAT

    @classmethod
    def load(cls, path: Path) -> Self:
        record = json.loads(path.read_bytes())
        if (found := record.get("format", 1)) > FORMAT:
            raise InputError(
                f"{path} has format {found}, and this tabrail reads up to {FORMAT}. "
                "Upgrade tabrail."
            )
        if found == 1:
            _FROM_FORMAT_1[cls.__name__](record, path)
        return cls.model_validate(record | {"format": FORMAT})


def _migrate_state(state: Record, path: Path) -> None:
    if "root" in state:
        return
    if state.get("contract", {}).get("label"):
        state["reading"] = EARLY_READING
    versions = [
        folder for folder in list_children(path.parent / "releases") if folder.name.isdecimal()
    ]
    for folder in sorted(versions, key=lambda folder: int(folder.name)):
        if (folder / "release.json").exists():
            model = json.loads((folder / "release.json").read_bytes())["model_uri"]
            state["root"] = model.rpartition("/artifacts/")[0]


def _migrate_release(release: Record, path: Path) -> None:
    release["compared_with"] = release.get("compared_with") or []


def _migrate_table(table: Record, path: Path) -> None:
    table["replaced_early"] = bool(table.get("spellings"))
    if (rule := table.get("split")) and rule["by"] == "time":  # Its model never learned `test`.
        (column,) = rule["columns"]
        before_test = math.nextafter(rule["cuts"][1], -math.inf)
        rule["learned_until"] = min(before_test, table["summaries"][column]["percentiles"][-1])


def _migrate_card(card: Record, path: Path) -> None:
    if "spellings" not in card:
        card["input"] |= {k: v for k, v in EARLY_READING.items() if card["input"].get(k) is None}
    if not card.get("label_column"):
        label = card["label"]
        is_text = any(isinstance(item["value"], str) for item in label["classes"])
        card["label_column"] = {"name": label["name"], "kind": "text" if is_text else "number"}


_FROM_FORMAT_1: dict[str, Callable[[Record, Path], None]] = {
    "State": _migrate_state,
    "Release": _migrate_release,
    "Table": _migrate_table,
    "Card": _migrate_card,
}
