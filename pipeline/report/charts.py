"""Vega-Lite charts, drawn to SVG here so that they need no script and no network."""

import functools
import json
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import vl_convert
from markupsafe import Markup

COLOURS = ["#3b82d6", "#e8882b"]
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
    "legend": {"labelColor": INK, "labelFontSize": 12, "orient": "bottom", "title": None},
}
SIZE = {"width": 268, "height": 220}


def warm_up() -> None:
    """Starts the drawing engine, which takes half a second, while other work goes on."""
    threading.Thread(target=_draw, args=[{"mark": "point"}], daemon=True).start()


def _draw(spec: Mapping[str, Any]) -> Markup:
    return _svg(json.dumps({**SIZE, **spec, "config": THEME}))


@functools.lru_cache(maxsize=64)
def _svg(spec: str) -> Markup:
    return Markup(vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]))  # Vega escapes its text.


def lines(
    series: Mapping[str, tuple[Sequence[float], Sequence[float]]],
    x: str,
    y: str,
    *,
    unit: bool = True,
    diagonal: bool = False,
    points: bool = False,
) -> Markup:
    """With `unit`, both axes run from 0 to 1."""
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
        guide = {"type": "line", "color": "#888", "strokeDash": [4, 4], "strokeWidth": 1}
        layers.insert(0, {"data": {"values": [{"x": 0, "y": 0}, {"x": 1, "y": 1}]}, "mark": guide})
    return _draw({"encoding": encoding, "layer": layers})


def histogram(edges: Sequence[float], counts: Sequence[int], x: str) -> Markup:
    rows = [{"from": edges[i], "to": edges[i + 1], "rows": n} for i, n in enumerate(counts)]
    encoding = {
        "x": {"field": "from", "type": "quantitative", "title": x, "axis": {"format": ",~g"}},
        "x2": {"field": "to"},
        "y": {"field": "rows", "type": "quantitative", "title": "Rows"},
        "y2": {"datum": 0},
    }
    mark = {"type": "rect", "color": COLOURS[0], "x2Offset": -1}
    return _draw({"data": {"values": rows}, "mark": mark, "encoding": encoding, "width": 420})
