"""Renders the templates. Every value is escaped, so users' text stays text."""

import functools
import re
from datetime import datetime
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from ...modules.dataset.slices import name_slice
from ...modules.errors import format_number
from ...modules.evaluation.metrics import TOP_PERCENTS, choose_headline

TITLES = {
    "auc": "AUC",
    "pr_auc": "PR-AUC",
    "f1": "F1",
    "rmse": "RMSE",
    "mse": "MSE",
    "mae": "MAE",
    "r2": "R²",
    "share_under": "Labels under the answer",
    "interval_coverage": "Coverage of 90% intervals",
    **{
        f"{kind}_top_{n}": f"{kind.title()} in the top {n}%"
        for kind in ("precision", "lift")
        for n in TOP_PERCENTS
    },
}
# A user's own text stands in double quotes, and keeps any backticks that it has.
_QUOTED_OR_CODE = re.compile(r'("[^"]*")|`([^`]+)`')


def render(template: str, **values: Any) -> Markup:
    return Markup(_load_templates().get_template(f"{template}.html").render(values))


def render_page(title: str, content: Markup, *, links_overview: bool = True) -> str:
    """Wraps content in a whole page, which loads nothing from anywhere."""
    return str(render("page", title=title, content=content, links_overview=links_overview))


def make_title(name: str) -> str:
    """Turns the name of a metric or a check into words."""
    return TITLES.get(name, name.replace("_", " ").capitalize())


def mark_code(message: str) -> Markup:
    """Shows what a message has between backticks as code."""
    parts, end = [], 0
    for match in _QUOTED_OR_CODE.finditer(message):
        if match[2]:
            parts += [
                escape(message[end : match.start()]),
                Markup("<code>{}</code>").format(match[2]),
            ]
            end = match.end()
    return Markup().join([*parts, message[end:]])


@functools.cache
def _load_templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=format_number,
        headline=choose_headline,
        words=make_title,
        slice_name=name_slice,
        prose=mark_code,
        moment=lambda time: f"{datetime.fromtimestamp(time):%Y-%m-%d %H:%M}",
        count="{:,}".format,
        percent="{:.1%}".format,
    )
    return environment
