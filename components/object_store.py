"""Lets TFX reach object stores through tabrail's file-system layer, with its credentials.

TensorFlow cannot open s3://, and would open gs:// with a second client.
"""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from tfx.dsl.io import filesystem, filesystem_registry

from ..modules.support import files
from ..modules.support.files import Path

MARKER = ".folder"


class ObjectStore(filesystem.Filesystem):
    SUPPORTED_SCHEMES = ["s3://", "gs://"]

    @staticmethod
    def open(name: str, mode: str = "r") -> Any:
        return Path(name).open(mode)

    @staticmethod
    def copy(src: str, dst: str, overwrite: bool = False) -> None:
        if not overwrite and Path(dst).exists():
            raise FileExistsError(dst)
        files.copy(Path(src), Path(dst))

    @staticmethod
    def rename(src: str, dst: str, overwrite: bool = False) -> None:
        ObjectStore.copy(src, dst, overwrite)
        files.remove(Path(src))

    @staticmethod
    def exists(path: str) -> bool:
        return Path(path).exists()

    @staticmethod
    def isdir(path: str) -> bool:
        return Path(path).is_dir()

    @staticmethod
    def stat(path: str) -> Any:
        """Returns the fields of TensorFlow's result."""
        found = Path(path).stat()
        return SimpleNamespace(
            length=found.st_size,
            mtime_nsec=int(found.st_mtime * 1e9),
            is_directory=Path(path).is_dir(),
        )

    @staticmethod
    def listdir(path: str) -> list[str]:
        return sorted(child.name for child in Path(path).iterdir() if child.name != MARKER)

    @staticmethod
    def glob(pattern: str) -> list[str]:
        scheme, found = pattern.partition("://")[0], Path(pattern).fs.glob(pattern)
        return [f"{scheme}://{path}" for path in found if not path.endswith(f"/{MARKER}")]

    @staticmethod
    def walk(top: str, topdown: bool = True, onerror: Any = None) -> Iterator[tuple]:
        scheme, root = top.partition("://")[0], Path(top)
        for folder, folders, names in root.fs.walk(root.path, topdown=topdown):
            yield (
                f"{scheme}://{folder}",
                folders,
                [name for name in names if name and name != MARKER],
            )

    @staticmethod
    def makedirs(path: str) -> None:
        """The cache takes an output only if its folder exists, and no empty folder does."""
        if "/.system/" not in path:
            files.write(Path(path) / MARKER, "")

    mkdir = makedirs

    @staticmethod
    def remove(path: str) -> None:
        files.remove(Path(path))

    rmtree = remove


def register() -> None:
    filesystem_registry.DEFAULT_FILESYSTEM_REGISTRY.register(ObjectStore, priority=-1)
