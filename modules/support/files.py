"""The one file-system layer: local paths, and the URIs that fsspec knows, such as s3:// and gs://."""

import atexit
import functools
import hashlib
import os
import pathlib
import shutil
import uuid
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import pyarrow as pa
from pydantic import BaseModel

from .scratch import create_folder, remove_folder, scratch_folder


class Path(pathlib.PosixPath):
    """A local path or, for a URI, universal-pathlib's path, which has the same methods."""

    fs: Any  # Only the path of a URI has these two.
    path: str

    def __new__(cls, location: Any, *parts: str) -> Any:
        if not is_remote(location):
            return super().__new__(cls)
        from upath import UPath

        return UPath(str(location), *parts, use_listings_cache=False)

    def __init__(self, location: Any, *parts: Any) -> None:
        super().__init__(str(location).removeprefix("file://"), *parts)


def is_remote(path: object) -> bool:
    return "://" in str(path).removeprefix("file://")


def is_writable(folder: Path) -> bool:
    """Whether a folder can be written to. An object store cannot be asked, and counts as such."""
    return is_remote(folder) or os.access(folder, os.W_OK)


def open_arrow(path: object) -> pa.NativeFile:
    """Opens a file for reading, with random access."""
    if not is_remote(file := Path(path)):
        return pa.OSFile(str(file))
    # gcsfs would otherwise start a task that fetches ahead for as long as the file is open.
    opened: Any = file.fs.open(file.path, "rb", cache_type="readahead")
    if getattr(opened, "details", {}).get("contentEncoding") == "gzip":
        return pa.OSFile(_download_unpacked(str(file), str(read_stamp(str(file)))))
    return pa.PythonFile(opened, "r")


@functools.cache
def _download_unpacked(uri: str, version: str) -> str:
    """Returns a local copy of an object that Google Cloud Storage keeps gzipped.

    The store unpacks it as it sends it, so neither its listed size nor a range of it can be used.
    """
    path, folder = Path(uri), create_folder()
    atexit.register(remove_folder, folder)
    path.fs.get_file(path.path, f"{folder}/object", concurrency=1)
    return f"{folder}/object"


def create(path: object) -> IO[bytes]:
    if not is_remote(path):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(path).open("wb")


@contextmanager
def write_atomically(path: Path) -> Iterator[IO[bytes]]:
    """A file that appears whole or not at all."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with create(draft) as file:
            yield file
        if not is_remote(path):
            with draft.open("rb") as written:
                os.fsync(written.fileno())
        draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)


def write(path: Path, content: str | bytes) -> None:
    data = content.encode() if isinstance(content, str) else content
    with (
        create(path) if is_remote(path) else write_atomically(path) as file
    ):  # An object appears whole.
        file.write(data)


def list_children(folder: Path) -> list[Path]:
    """Lists a folder, which may be absent: an object store can drop an empty one at any time."""
    try:
        return list(folder.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []


def copy(source: Path, target: Path, last: str = "") -> None:
    """Copies a file or a folder. The file named `last` is written after all others."""
    if not source.is_dir():
        return write(target, source.read_bytes())
    for path in sorted(source.iterdir(), key=lambda path: path.name == last):
        copy(path, target / path.name)
    return None


@contextmanager
def upload_afterwards(folder: object) -> Iterator[str]:
    """A local folder whose files end up in `folder`. TensorFlow cannot write to S3."""
    if not is_remote(folder):
        yield str(folder)
        return
    with scratch_folder() as local:
        yield local
        copy(Path(local), Path(folder))


def download_folder(folder: object, owner: object) -> str:
    """The folder or, if it is remote, a local copy that lasts as long as `owner` does."""
    if not is_remote(folder):
        return str(folder)
    local = create_folder()
    weakref.finalize(owner, remove_folder, local)
    copy(Path(folder), Path(local))
    return local


def remove(path: Path) -> None:
    """Deletes a file or a folder, if it is there."""
    if is_remote(path):
        with suppress(FileNotFoundError, PermissionError):
            path.fs.rm(path.path, recursive=True)
        # s3fs does not report every denied delete. A store may keep empty folder markers.
        if any(item["size"] for item in path.fs.find(path.path, detail=True).values()):
            raise PermissionError(f"{path} could not be deleted. Allow deleting objects there.")
    elif path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def read_stamp(path: str) -> object:
    """Changes whenever the file is written to or replaced."""
    if is_remote(file := Path(path)):
        return file.fs.ukey(file.path)
    status = file.stat()
    return status.st_ino, status.st_size, status.st_ctime_ns


def save(path: Path, model: BaseModel) -> None:
    write(path, model.model_dump_json())


def load[Model: BaseModel](path: Path, kind: type[Model]) -> Model:
    return kind.model_validate_json(path.read_bytes())


def digest(*parts: str | bytes) -> str:
    total = hashlib.sha256()
    for part in parts:
        total.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return total.hexdigest()
