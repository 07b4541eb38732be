"""The application, and the options that its commands share."""

import json
import os
from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...modules.errors import InputError
from ...modules.support.lazy import UNUSED_IN_SCORING, leave_out

if TYPE_CHECKING:
    from ...modules.registry.model_lookup import Found
    from ...modules.settings.config import Config

app = typer.Typer(
    help="An end-to-end TFX pipeline for tables. Add --verbose to any command for tracebacks.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Data = Annotated[str, typer.Argument(help="A file, a folder or a glob.", metavar="DATA")]
MaybeData = Annotated[
    str | None, typer.Argument(help="A file, a folder or a glob.", metavar="[DATA]")
]
Label = Annotated[str | None, typer.Option(help="The column to predict.", metavar="COL")]
Workspace = Annotated[str | None, typer.Option(help="Default: ./workspace.", metavar="DIR")]
ConfigFile = Annotated[
    list[str] | None,
    typer.Option(
        "--config",
        help="Later ones override earlier ones. Default: ./tabrail.yaml.",
        metavar="FILE",
    ),
]
Settings = Annotated[
    list[str] | None, typer.Option("--set", help="Any key of the config.", metavar="KEY=VALUE")
]
Version = Annotated[int | None, typer.Option(help="Default: the one in service.", metavar="N")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def refuse_repeated_options(words: list[str]) -> None:
    """The parser would keep the last value, and drop the others without a word."""
    command: Any = typer.main.get_command(app)
    while words and words[0] in getattr(command, "commands", {}):
        command, words = command.commands[words[0]], words[1:]
    given = Counter(word.partition("=")[0] for word in words)
    for option in command.params:
        takes_one = not (option.multiple or getattr(option, "is_flag", True))
        if takes_one and sum(given[name] for name in option.opts) > 1:
            raise InputError(f"{option.opts[0]} is given more than once, but takes one value.")


def find_config_files(given: list[str] | None) -> list[str]:
    from ..config import DEFAULT_FILE

    return given or ([DEFAULT_FILE] if os.path.exists(DEFAULT_FILE) else [])


def configure(file: list[str] | None, settings: list[str] | None = None, **flags: Any) -> "Config":
    from ..config import load_config

    return load_config(
        find_config_files(file),
        settings or [],
        **{key: value for key, value in flags.items() if value},
    )


def configure_existing(
    file: list[str] | None, workspace: str | None, settings: list[str] | None = None
) -> "Config":
    """The config for a command that works on a workspace that is already there."""
    from ...modules.registry.workspace import Workspace
    from ..preflight import complete_config

    config = configure(file, settings, workspace=workspace)
    Workspace(config).require()
    return complete_config(config)


def configure_with_model(
    file: list[str] | None, workspace: str | None, settings: list[str] | None, version: int | None
) -> tuple["Config", "Found"]:
    """The config and the model, for a command that also works on a copied version folder."""
    from ...modules.registry.model_lookup import find_model
    from ..preflight import complete_config

    config = configure(file, settings, workspace=workspace)
    found = find_model(config, version)
    hide_unused_imports(config)
    return complete_config(config), found


def hide_unused_imports(config: "Config") -> None:
    """Halves the time of importing TensorFlow. Other Beam runners may need the extras."""
    if not config.beam.args:
        leave_out(UNUSED_IN_SCORING)


def show(as_json: bool, content: Any, lines: Any) -> None:
    """Prints `content` as JSON, or else `lines`, in which users' text cannot steer the terminal."""
    if as_json:
        print(json.dumps(content))
        return
    for line in lines:
        print("".join(c if c.isprintable() or c.isspace() and c != "\r" else "�" for c in line))
