"""The overview of a workspace: what is in service, and all that has led there."""

from typing import NamedTuple

from ...modules.registry.workspace import Workspace
from ...modules.settings.config import Config
from ...modules.support import files
from ..lineage.history import Event, History, load_history
from .templating import render, render_page

OVERVIEW = "index.html"
TITLES = {
    "pushed": "Pushed",
    "held": "Held",
    "up_to_date": "Up to date",
    "evaluation": "Late labels",
    "not_blessed": "Refusal",
    "invalid_data": "Stop",
    "failed": "Failure",
    "running": "Running",
    "acceptance": "Acceptance",
    "promotion": "Promotion",
    "rollback": "Rollback",
}
TICKS = 4


class Mark(NamedTuple):
    event: Event
    x: float  # In percent of the chart's width.
    y: float | None  # In percent of its height, from the top. None if there is no figure.


def write_overview(config: Config, changed_run: str = "") -> str:
    """Writes `reports/index.html`, and returns its path."""
    workspace, history = Workspace(config), load_history(config, changed_run)
    states, events, metric = workspace.releases.states(), history.events, _choose_metric(history)
    served = next((version for version, state in states.items() if state == "in service"), None)
    marks, ticks = _place_marks(events, metric)
    content = render(
        "overview",
        name=workspace.root.name,
        history=history,
        events=events,
        states=states,
        served=served,
        start=served and history.find_start(served),
        metric=metric,
        marks=marks,
        ticks=ticks,
        titles=TITLES,
        reports={path.name for path in files.list_children(workspace.reports)},
    )
    page = render_page(f"tabrail: {workspace.root.name}", content, links_overview=False)
    files.write(workspace.reports / OVERVIEW, page)
    return str(workspace.reports / OVERVIEW)


def _choose_metric(history: History) -> str:
    if history.versions:
        return history.versions[max(history.versions)].headline[0]
    return next((name for event in history.events for name in event.metrics), "")


def _place_marks(events: list[Event], metric: str) -> tuple[list[Mark], list[tuple[float, float]]]:
    """Spaces the events evenly, and returns them with the value and the height of each tick.

    The chart is plain HTML, since the chart engine alone takes half a second to start.
    """
    values = [event.metrics[metric] for event in events if metric in event.metrics]
    low, high = min(values, default=0), max(values, default=1)
    margin = 0.1 * (high - low) or 0.01 * abs(high) or 1
    top, span = high + margin, high - low + 2 * margin

    def find_height(value: float) -> float:
        return round(100 * (top - value) / span, 2)

    marks = []
    for place, event in enumerate(events):
        height = find_height(event.metrics[metric]) if metric in event.metrics else None
        marks.append(Mark(event, round(100 * (place + 0.5) / len(events), 2), height))
    ticks = sorted({low + (high - low) * step / (TICKS - 1) for step in range(TICKS)})
    return marks, [(value, find_height(value)) for value in ticks if values]
