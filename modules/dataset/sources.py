"""The files behind a path, each with a hash of its content."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..errors import InputError, quote_values
from ..reading import InputSettings, find_files
from ..reading.listing import explain_read_errors
from ..reading.partitions import read_partition
from ..support import files
from .table import Source, Table


class Sources:
    def __init__(
        self, data: Sequence[str], settings: InputSettings, test_data: str | None = None
    ) -> None:
        listings = [find_files(path, settings) for path in data]
        self.test = find_files(test_data, settings).files if test_data else []
        self.paths = [p for item in listings for p in item.files if p not in self.test] + self.test
        self.span, skipped = listings[0].span, [p for item in listings for p in item.skipped]
        self.notes = []
        if skipped:
            self.notes.append(f"Skipped, as they are not data: {quote_values(skipped, most=20)}.")
        self._stamps = list(map(files.read_stamp, self.paths))
        self.files = [Source(path=path, sha256=hash_file(path)) for path in self.paths]
        # Without their folders, so that data that has only moved is found in the cache.
        names = [f"{read_partition(p)}{os.path.basename(p)}" for p in [*self.paths, *skipped]]
        self.digest = files.digest(
            str([self.span, len(self.test)]), *names, *(item.sha256 for item in self.files)
        )

    def among(self, table: Table) -> set[str]:
        """The files whose very content is among those of another table."""
        known = {source.sha256 for source in table.sources}
        return {source.path for source in self.files if source.sha256 in known}

    def as_json(self) -> str:
        return json.dumps({"files": [source.model_dump() for source in self.files]})

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Raises an error if a file changes inside the block, so that its hash stays true."""
        try:
            yield
        finally:
            for path, before in zip(self.paths, self._stamps, strict=True):
                if not files.Path(path).exists() or files.read_stamp(path) != before:
                    raise InputError(f"{path} changed while it was being read. Run again.")


def hash_file(path: str) -> str:
    with explain_read_errors(path), files.open_arrow(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
