"""The files behind a path, each with a hash of its content."""

import hashlib

from pydantic import BaseModel

from ..errors import quoted
from ..reading import InputSettings, find_files
from ..reading.files import explained, open_file
from .table import Source


class Sources(BaseModel):
    files: list[Source]
    notes: list[str]
    span: int


def find_sources(data: str | None, settings: InputSettings) -> Sources:
    listing = find_files(data or "", settings)
    notes = [f"Skipped, as they are not data: {quoted(listing.skipped, most=20)}."] * bool(
        listing.skipped
    )
    return Sources(
        files=[Source(path=p, sha256=sha256(p)) for p in listing.files],
        notes=notes,
        span=listing.span,
    )


def sha256(path: str) -> str:
    total = hashlib.sha256()
    with explained(path), open_file(path) as file:
        while block := file.read(1 << 22):
            total.update(block)
    return total.hexdigest()
