"""Builds a `Config` from YAML files, `--set` pairs and flags."""

import functools
import os
import re
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from ..modules.errors import InputError, suggest_name
from ..modules.settings.config import PATHS, Config
from ..modules.support import files

DEFAULT_FILE = "tabrail.yaml"
EXAMPLE_DATA = str(Path(__file__).parent.parent / "data" / "adult.csv.gz")
EXAMPLE = {
    "data": EXAMPLE_DATA,
    "label": "income",
    "workspace": "workspace-example",
}
_VARIABLE = re.compile(r"(?P<escape>\$)?\$\{(?P<name>[A-Za-z_]\w*)\}")


class _Loader(yaml.SafeLoader):
    """Reads every plain value but null as text, so that the config's own types decide.

    YAML would turn the class `no` into False, and the code `0123` into 83.
    """

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        if twice := [key for key in keys if keys.count(key) > 1]:
            raise yaml.MarkedYAMLError(
                problem=f'"{twice[0]}" is set twice', problem_mark=node.start_mark
            )
        return super().construct_mapping(node, deep)


def load_config(
    file: str | os.PathLike | Sequence[str | os.PathLike] | None = None,
    settings: Iterable[str] = (),
    **values: Any,
) -> Config:
    """Reads a config from YAML files, as the command line does.

    A file's paths count from its own folder, where your own code is also looked for.

    Args:
        file: One file, or several. Later ones override earlier ones, key by key.
        settings: Pairs such as `"model.effort=best"`, which override all else.
        **values: Top-level keys, which override the files.

    Returns:
        The config.

    Raises:
        InputError: A file cannot be read, a variable in it is not set, or a setting is wrong.

    Example:
        >>> _ = Path("base.yaml").write_text("label: income")
        >>> config = tabrail.load_config("base.yaml", ["model.effort=best"])
        >>> config.label, config.model.effort
        ('income', 'best')
    """
    names = [file] if isinstance(file, str | os.PathLike) else list(file or [])
    trees = list(map(_read_file, names))
    tree = functools.reduce(_override, trees, dict[str, Any]())
    if names:
        tree.setdefault("workspace", str(Path(names[0]).resolve().with_name(Config().workspace)))
        tree["code_paths"] = [folder for own in trees for folder in own["code_paths"]]
    return build_config(tree | values, settings)


def save_config(config: Config, path: files.Path) -> None:
    """Writes a config that `load_config` reads back, less the sections that may hold secrets."""
    tree = config.model_dump(mode="json", exclude_defaults=True, exclude={"beam", "kubeflow"})
    escaped = _map_texts(tree, lambda text: _VARIABLE.sub(lambda match: f"${match[0]}", text))
    files.write(path, yaml.safe_dump(escaped, sort_keys=False, allow_unicode=True))


def _read_file(file: str | os.PathLike) -> dict[str, Any]:
    path = Path(file).resolve()
    if not path.is_file():
        known = [other.name for other in path.parent.glob("*.y*ml")]
        raise InputError(f"{file}: no such config file.{suggest_name(path.name, known)}")
    tree, folder = _parse(path.read_bytes(), str(file)) or {}, str(path.parent)
    if not isinstance(tree, dict):
        raise InputError(f"{file} must hold `key: value` lines.")
    tree = _fill_variables(tree, str(file))
    for key in PATHS:
        if isinstance(value := tree.get(key), str) and "://" not in value:
            tree[key] = os.path.join(folder, os.path.expanduser(value))
    if not isinstance(own := tree.get("code_paths", []), list):
        raise InputError(f"{file}: code_paths must be a list of folders.")
    tree["code_paths"] = [*(os.path.join(folder, str(name)) for name in own), folder]
    return tree


def _override(earlier: Any, later: Any) -> Any:
    if not (isinstance(earlier, dict) and isinstance(later, dict)):
        return later
    return earlier | {key: _override(earlier.get(key), value) for key, value in later.items()}


def _fill_variables(value: Any, source: str) -> Any:
    """Works on parsed values, so that a variable's text is never read as YAML."""

    def look_up(match: re.Match[str]) -> str:
        if match["escape"]:
            return match[0][1:]
        if match["name"] not in os.environ:
            raise InputError(f"{source} needs the variable {match['name']}, which is not set.")
        return os.environ[match["name"]]

    return _map_texts(value, lambda text: _VARIABLE.sub(look_up, text))


def _map_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def build_config(tree: dict[str, Any], settings: Iterable[str] = ()) -> Config:
    for pair in settings:
        key, equals, text = pair.partition("=")
        if not equals:
            raise InputError(f'--set takes KEY=VALUE, such as training.epochs=20, not "{pair}".')
        structured = text.startswith(("[", "{", '"', "'")) or text in ("null", "")
        _put(tree, key.strip().split("."), _parse(text, f"--set {key}") if structured else text)
    try:
        return Config.model_validate(tree)
    except ValidationError as error:
        lines = dict.fromkeys(_explain(fault) for fault in error.errors())
        raise InputError("\n".join(list(lines)[:5])) from None


def _parse(text: str | bytes, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:  # Its own text would quote the line, which may be secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{source}, line {line}: {error.problem}.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{source}: {error}") from None


def _put(tree: dict[str, Any], keys: list[str], value: Any) -> None:
    *path, last = keys
    for key in path:
        if not isinstance(tree.get(key), dict):
            tree[key] = {}
        tree = tree[key]
    tree[last] = value


def _explain(fault: Mapping[str, Any]) -> str:
    place = [str(part) for part in fault["loc"] if "[" not in str(part)]
    if fault["type"] == "extra_forbidden":
        hint = suggest_name(place[-1], _list_keys_at(place[:-1]))
        return f'There is no setting "{".".join(place)}".{hint}'
    message = fault["msg"].removeprefix("Value error, ")
    return f"{'.'.join(place) or 'config'}: {message[0].lower()}{message[1:]}."


def _list_keys_at(place: list[str]) -> list[str]:
    model: type[BaseModel] = Config
    for key in place:
        if field := model.model_fields.get(key):
            kinds = [field.annotation, *typing.get_args(field.annotation)]
            model = next(
                (k for k in kinds if isinstance(k, type) and issubclass(k, BaseModel)), model
            )
    return list(model.model_fields)
