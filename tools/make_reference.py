"""Prints docs/reference.md, from the docstrings of the public names."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from typing import Any

import tabrail
import tabrail.pipeline

OPENING = """# Python reference

`make reference` builds this page from the docstrings, which `help()` shows too. The examples run as
tests. In them, `rows` and `later_rows` are two parts of the Adult example, `few_trees` is
`{"kind": "trees", "trees": 50}`, and `workspace` holds a model of `rows`. `EXAMPLE_DATA` is the
example's path, from `tabrail.pipeline`.
"""


def list_public() -> Iterator[tuple[str, Any]]:
    """Yields each public name with its object, and each class's own public methods after it."""
    for name in tabrail.__all__:
        yield f"tabrail.{name}", (item := getattr(tabrail, name))
        if name in ("Run", "Model"):
            yield from ((f"{name}.{k}", v) for k, v in vars(item).items() if not k.startswith("_"))
    for name in "lineage", "create_pipeline", "interactive_context":
        yield f"tabrail.pipeline.{name}", getattr(tabrail.pipeline, name)


def render_signature(name: str, function: Any) -> str:
    given = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    return f"`{name}{inspect.Signature([p.replace(annotation=p.empty) for p in given])}`"


def render_section(title: str, body: str) -> str:
    body = textwrap.dedent(body).strip()
    if title == "Example":
        return f"```pycon\n{body}\n```"
    if title == "Returns":
        return f"**Returns:** {' '.join(body.split())}"
    items = (" ".join(item.split()).split(": ", 1) for item in re.split(r"\n(?=\S)", body))
    return f"**{title}:**\n\n" + "\n".join(f"- `{name}`: {text}" for name, text in items)


def render_reference() -> str:
    parts = [OPENING.strip()]
    for name, item in list_public():
        text, *rest = re.split(r"^(\w+):\n", inspect.getdoc(item) or "", flags=re.MULTILINE)
        parts.append(f"## {name}")
        if inspect.isfunction(item):
            parts.append(render_signature(name, item))
        parts += [text.strip(), *map(render_section, rest[::2], rest[1::2])]
    return "\n\n".join(parts)


if __name__ == "__main__":
    print(render_reference())
