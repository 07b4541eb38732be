"""Vega-Lite charts, drawn to SVG here so that they need no script and no network."""

import functools
import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from markupsafe import Markup

from ...modules.evaluation.result import Dependence
from .drawing import as_svg

COLOURS = ["#3b82d6", "#e8882b", "#3aa675", "#a66fd1"]
INK, GRID = "currentColor", "rgba(128, 128, 128, 0.22)"
THEME = {
    "background": "transparent",
    "font": "Liberation Sans, Arial, Helvetica, sans-serif",
    "view": {"stroke": None},
    "range": {"category": COLOURS},
    "axis": {
        **dict.fromkeys(["labelColor", "titleColor"], INK),
        **dict.fromkeys(["gridColor", "domainColor", "tickColor"], GRID),
        **{
            "titleFontWeight": 400,
            "titleFontSize": 12,
            "labelFontSize": 11,
            "tickCount": 5,
            "labelLimit": 130,
        },
    },
    "legend": {
        "labelColor": INK,
        "labelFontSize": 12,
        "orient": "bottom",
        "title": None,
        "columns": 2,
    },
}
SIZE = {"width": 250, "height": 200}
DAY = 86_400


def _draw(spec: Mapping[str, Any]) -> Markup:
    return _draw_cached(json.dumps({**SIZE, **spec, "config": THEME}))


@functools.lru_cache(maxsize=64)
def _draw_cached(spec: str) -> Markup:
    return Markup(as_svg(spec))  # Vega escapes its text.


def draw_lines(
    series: Mapping[str, tuple[Sequence[float], Sequence[float]]],
    x: str,
    y: str,
    *,
    unit: bool = True,
    diagonal: bool = False,
    points: bool = False,
    marked: tuple[float, float] | None = None,
) -> Markup:
    """Draws one or more curves.

    With `unit`, both axes run from 0 to 1. `marked` is the operating point.
    """
    rows = [
        {"series": name, "x": a, "y": b, "order": place}
        for name, pairs in series.items()
        for place, (a, b) in enumerate(zip(*pairs, strict=True))
    ]
    scale = {"domain": [0, 1]} if unit else {"zero": False, "nice": False, "padding": 6}
    encoding = {
        "x": {
            "field": "x",
            "type": "quantitative",
            "title": x,
            "scale": scale,
            "axis": {} if unit else {"tickMinStep": 1, "format": "d"},
        },
        "y": {"field": "y", "type": "quantitative", "title": y, "scale": scale},
    }
    colour = {
        "field": "series",
        "type": "nominal",
        "sort": list(series),
        **({} if len(series) > 1 else {"legend": None}),
    }
    layers = [
        {
            "data": {"values": rows},
            "mark": {"type": "line", "point": points, "aria": False},
            "encoding": {"color": colour, "order": {"field": "order"}},
        }
    ]
    if diagonal:
        layers.insert(0, _make_diagonal(0, 1))
    if marked:
        mark = {
            "type": "point",
            "filled": True,
            "size": 90,
            "color": INK,
            "description": "Operating point",
        }
        layers.append({"data": {"values": [dict(zip("xy", marked, strict=True))]}, "mark": mark})
    return _draw({"encoding": encoding, "layer": layers})


def _make_diagonal(low: float, high: float) -> dict[str, Any]:
    guide = {"type": "line", "color": "#888", "strokeDash": [4, 4], "strokeWidth": 1}
    return {"data": {"values": [{"x": end, "y": end} for end in (low, high)]}, "mark": guide}


def draw_scatter(actual: Sequence[float], predicted: Sequence[float]) -> Markup:
    rows = [{"x": x, "y": y} for x, y in zip(actual, predicted, strict=True)]
    axis = {
        "type": "quantitative",
        "scale": {"zero": False},
        "axis": {"format": ",.10~r", "tickCount": 4},
    }
    encoding = {
        "x": axis | {"field": "x", "title": "Actual"},
        "y": axis | {"field": "y", "title": "Predicted"},
    }
    mark = {"type": "circle", "color": COLOURS[0], "opacity": 0.5, "size": 16, "aria": False}
    layers = [_make_diagonal(min(actual), max(actual)), {"data": {"values": rows}, "mark": mark}]
    return _draw({"encoding": encoding, "layer": layers})


def draw_in_time(values: Mapping[str, float], y: str) -> Markup:
    """Draws values by their ISO date, in UTC."""
    rows = [
        {"x": datetime.fromisoformat(day).replace(tzinfo=UTC).isoformat(), "y": value}
        for day, value in values.items()
    ]
    encoding = {
        "x": _make_time_axis([datetime.fromisoformat(day).timestamp() for day in values]),
        "y": {"field": "y", "type": "quantitative", "title": y},
    }
    mark = {"type": "line", "point": True, "color": COLOURS[0], "aria": False}
    return _draw({"data": {"values": rows}, "mark": mark, "encoding": encoding})


def _make_time_axis(seconds: Sequence[float]) -> dict[str, Any]:
    """Returns an axis of times, on which each label has its year."""
    is_short = max(seconds) - min(seconds) < 3 * DAY
    axis = {"format": "%Y-%m-%d %H:%M" if is_short else "%Y-%m-%d", "tickCount": 3}
    return {"field": "x", "type": "temporal", "title": None, "scale": {"type": "utc"}, "axis": axis}


def draw_dependence(found: Dependence, title: str, reach: tuple[float, float]) -> Markup:
    """Draws a line along a number or a date, and a row of dots for each category."""
    values: list[Any] = list(found.values)
    column: dict[str, Any] = {"field": "x", "title": None}
    if found.kind == "datetime":
        column, values = _make_time_axis(values), [1000 * value for value in values]
    elif found.kind == "number":
        axis = {"format": ",.10~r", "tickCount": 4}
        column |= {"type": "quantitative", "scale": {"zero": False}, "axis": axis}
    scale = {"domain": list(reach), "zero": False, "nice": True}
    answer = {"field": "y", "type": "quantitative", "title": title, "scale": scale}
    spec: dict[str, Any] = {"height": 150, "mark": {"type": "line", "point": True}}
    encoding = {"x": column, "y": answer}
    if found.kind == "text":
        spec |= {"width": 180, "mark": {"type": "circle", "size": 70, "opacity": 1}}
        order = {"field": "y", "op": "max", "order": "descending"}
        encoding = {"x": answer, "y": column | {"type": "nominal", "sort": order}}
    colour = {"field": "series", "type": "nominal", "sort": list(found.answers)}
    encoding["color"] = colour if len(found.answers) > 1 else colour | {"legend": None}
    rows = [
        {"series": name, "x": x, "y": y}
        for name, answers in found.answers.items()
        for x, y in zip(values, answers, strict=True)
    ]
    return _draw(spec | {"data": {"values": rows}, "encoding": encoding})


def draw_histogram(edges: Sequence[float], counts: Sequence[int], x: str) -> Markup:
    rows = [{"from": edges[i], "to": edges[i + 1], "rows": n} for i, n in enumerate(counts)]
    encoding = {
        "x": {"field": "from", "type": "quantitative", "title": x, "axis": {"format": ",.10~r"}},
        "x2": {"field": "to"},
        "y": {"field": "rows", "type": "quantitative", "title": "Rows"},
        "y2": {"datum": 0},
    }
    mark = {"type": "rect", "color": COLOURS[0], "x2Offset": -1}
    return _draw({"data": {"values": rows}, "mark": mark, "encoding": encoding})
