"""Lets TFX's launcher reach S3 through tabrail's file-system layer, since TensorFlow cannot."""

from typing import Any

from tfx.dsl.io import filesystem, filesystem_registry

from ..modules.support import files
from ..modules.support.files import Path


class ObjectStore(filesystem.Filesystem):
    """The operations that the launcher uses."""

    SUPPORTED_SCHEMES = ["s3://"]

    @staticmethod
    def open(name: str, mode: str = "r") -> Any:
        return Path(name).open(mode)

    @staticmethod
    def exists(path: str) -> bool:
        return Path(path).exists()

    @staticmethod
    def isdir(path: str) -> bool:
        return Path(path).is_dir()

    @staticmethod
    def listdir(path: str) -> list[str]:
        return [child.name for child in Path(path).iterdir()]

    @staticmethod
    def makedirs(path: str) -> None:
        """The cache takes an output only if its folder exists, and no empty folder does."""
        if "/.system/" not in path:
            files.write(Path(path) / ".folder", "")

    @staticmethod
    def remove(path: str) -> None:
        Path(path).unlink(missing_ok=True)

    @staticmethod
    def rmtree(path: str) -> None:
        files.remove(Path(path))


def register() -> None:
    filesystem_registry.DEFAULT_FILESYSTEM_REGISTRY.register(ObjectStore, priority=-1)
