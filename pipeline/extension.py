"""Applies a user's `extend` function to the graph."""

from tfx.dsl.components.base.base_node import BaseNode

from ..components.step import Step
from ..modules.errors import InputError
from ..modules.settings.config import Config
from ..modules.support import plugins
from ..modules.support.code import find_source, hash_code


def apply_extension(nodes: list[BaseNode], config: Config) -> list[BaseNode]:
    """The function changes a dict of components by id. Those that read a replaced one follow it."""
    if not config.extend:
        return nodes
    before = {node.id: node for node in nodes}
    plugins.load(config.extend)(after := dict(before), config)
    for name, node in after.items():
        if not isinstance(node, BaseNode):
            raise InputError(
                f'extend: "{name}" must be a TFX component, not {type(node).__name__}.'
            )
        node.id = name
        if not isinstance(node, Step):  # TFX's cache would miss an edit of the component's code.
            node.exec_properties["code"] = hash_code([find_source(config.extend)])
    sources = {id(out): (old, key) for old in nodes for key, out in old.outputs.items()}
    for node in after.values():
        for name, channel in node.inputs.items():
            old, key = sources.get(id(channel), (None, ""))
            if old and old not in after.values():
                if old.id not in after or key not in after[old.id].outputs:
                    raise InputError(f'extend: {node.id} needs the output "{key}" of {old.id}.')
                node.inputs[name] = after[old.id].outputs[key]
    return list(after.values())
