"""Faults of an object store that a real server cannot be made to have on demand."""

import time
import uuid

import pytest
from fsspec.implementations.memory import MemoryFileSystem

from tabrail.modules.support import files, locks


@pytest.fixture
def folder():
    return files.Path(f"memory://{uuid.uuid4().hex}/folder")


def test_a_delete_that_the_store_ignores_is_an_error(folder, monkeypatch):
    files.write(folder / "saved_model.pb", "graph")
    monkeypatch.setattr(MemoryFileSystem, "rm", lambda *_, **__: None)
    with pytest.raises(PermissionError, match="could not be deleted"):
        files.remove(folder)


def test_a_lock_is_renewed_again_after_an_error_of_the_client(folder, monkeypatch):
    def write(path, content):
        attempts.append(content)
        if len(attempts) == 1:
            raise RuntimeError("The connection was closed.")

    attempts, deadline = [], time.monotonic() + 30
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.06)
    monkeypatch.setattr(files, "write", write)
    with locks.hold_lock(folder, lambda: None):
        while len(attempts) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
        assert len(attempts) >= 2


def test_a_conflict_between_two_conditional_writes_is_tried_again(folder, monkeypatch):
    def pipe_file(*arguments, **options):
        monkeypatch.undo()
        raise OSError("ConditionalRequestConflict")

    monkeypatch.setattr(MemoryFileSystem, "pipe_file", pipe_file)
    with locks.hold_lock(folder, lambda: None):
        assert locks.is_locked(folder)
