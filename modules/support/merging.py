"""What workers need besides Beam, so that `serve` can do without it."""

import functools
import threading
from collections.abc import Callable
from typing import Any


def once_per_process[Result](load: Callable[..., Result]) -> Callable[..., Result]:
    """Caches the last three results of a loader, which worker threads then share."""
    cached, lock = functools.lru_cache(maxsize=3)(load), threading.Lock()

    @functools.wraps(load)
    def shared(*arguments: Any) -> Result:
        with lock:
            return cached(*arguments)

    return shared


def add(parts: list[Any]) -> Any:
    """Merges with `+`. Dicts are merged key by key, and tuples item by item."""
    if isinstance(parts[0], dict):
        keys = dict.fromkeys(key for part in parts for key in part)
        return {key: add([part[key] for part in parts if key in part]) for key in keys}
    if isinstance(parts[0], tuple):
        return tuple(add(list(items)) for items in zip(*parts, strict=True))
    return sum(parts[1:], parts[0])
