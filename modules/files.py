"""Small files, local or on gs://, written so that a crash never leaves half of one."""

import hashlib
import os
import uuid
from typing import TypeVar

from etils.epath import Path
from pydantic import BaseModel

Model = TypeVar("Model", bound=BaseModel)

__all__ = ["Path", "digest", "is_remote", "load", "save", "write"]


def is_remote(path: str | os.PathLike) -> bool:
    return "://" in os.fspath(path)


def write(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    data = content.encode() if isinstance(content, str) else content
    if is_remote(path):  # Objects appear whole.
        path.write_bytes(data)
        return
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with open(draft, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def save(path: Path, model: BaseModel) -> None:
    write(path, model.model_dump_json())


def load(path: Path, kind: type[Model]) -> Model:
    return kind.model_validate_json(path.read_bytes())


def digest(*parts: str | bytes) -> str:
    total = hashlib.sha256()
    for part in parts:
        total.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return total.hexdigest()
