"""Results as lines for a terminal."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from ...modules.errors import format_number, quote_values

if TYPE_CHECKING:
    from ...modules.validation.findings import Finding
    from ..lineage.record import RunRecord
    from ..watching import Watched


def align_columns(rows: Sequence[Sequence[object]]) -> Iterator[str]:
    texts = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    for row in texts:
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def format_findings(found: Sequence["Finding"], most: int = 1000) -> Iterator[str]:
    reported = [finding for finding in found if finding.severity == "report"]
    yield from (f"Stop: {finding.message}" for finding in found if finding.severity == "stop")
    yield from (f"Note: {finding.message}" for finding in reported[:most])
    if len(reported) > most:
        yield f"Note: {len(reported) - most} more findings are in the report."


def format_metrics(values: dict[str, float]) -> str:
    return ", ".join(
        f"{name} {format_number(v)}" for name, v in values.items() if "_top_" not in name
    )


def format_summary(run: "RunRecord") -> Iterator[str]:
    rows: list[tuple[str, str]] = []
    if table := run.table:
        label = table.target
        classes = f": {quote_values(label.class_names)}" if label.classes else ""
        rows.append(("Task", f'{label.task} on "{label.name}"{classes}'))
        rows.append(
            ("Rows", ", ".join(f"{count:,} {split}" for split, count in table.rows.items()))
        )
        if table.split and table.split.column:
            rows.append(("Split", f'by {table.split.by} on "{table.split.column}"'))
        rows += [("Cleaned", f"{count:,} {what}") for what, count in table.cleaned.items()]
        used = run.used_columns
        rows.append(("Columns", f"{len(used):,} used: {quote_values(used, most=30)}"))
        unused: dict[str, list[str]] = {}
        for name, why in run.left_out.items():
            unused.setdefault(why, []).append(name)
        rows += [
            ("Left out", f"{why}: {quote_values(names, most=30)}") for why, names in unused.items()
        ]
    if run.metrics:
        rows.append(("Test", format_metrics(run.metrics)))
    if run.learned_until:
        rows.append(("Learned", f"up to {run.learned_until}"))
    for gap in run.evaluation.gaps if run.evaluation else []:
        rows.append(("Gap", f'{gap.rate} by "{gap.column}": {format_number(gap.gap)}'))
    rows += [("Model", run.model)] if run.model else []
    yield ""
    yield from align_columns([*rows, ("Report", run.report)])
    yield from (f"Note: {note}" for note in run.notes)
    yield from format_findings(run.findings, most=8)
    if run.status == "not_blessed":
        yield from (f"Failed: {reason}" for reason in run.reasons)
    for rule in run.evaluation.rules if run.evaluation else []:
        if rule.outcome == "note":
            yield f"Note: {rule.message}"
        elif rule.passed and rule.name.startswith(("not_worse", "decision")):
            yield rule.message
    yield from run.next_steps
    yield run.verdict


def format_evaluation(found: "Watched") -> Iterator[str]:
    result, evaluation = found.result, found.result.evaluation
    others = {"at release": found.at_release.slices[0].metrics} if found.at_release else {}
    if evaluation.comparison:
        others[f"version {evaluation.baseline_version}"] = evaluation.comparison.baseline
    rows = [["", f"on these {result.rows:,} rows", "95% interval", *others]]
    for name, item in evaluation.slices[0].metrics.items():
        beside = [format_number(own[name].value) if name in own else "" for own in others.values()]
        rows.append(
            [
                name,
                format_number(item.value),
                f"{format_number(item.low)} to {format_number(item.high)}",
                *beside,
            ]
        )
    yield from align_columns(rows)
    yield from (f"Left out: {count:,} {what}." for what, count in result.left_out.items())
    yield from (f"Note: {note}" for note in result.notes)
    yield from format_findings(result.findings)
    if found.report:
        yield f"Report: {found.report}"
    if found.difference:
        yield found.difference
    yield found.verdict


def _collect_figures(run: "RunRecord") -> dict[str, object]:
    """The metrics, and the results of the user's own components as `component.name`."""
    own = {f"{step}.{k}": v for step, found in run.results.items() for k, v in found.items()}
    return {
        k: format_number(v) if isinstance(v, float) else v for k, v in (run.metrics | own).items()
    }


def format_runs(runs: Sequence["RunRecord"], states: dict[int, str]) -> Iterator[str]:
    names = [
        name
        for name in (
            "auc",
            "accuracy",
            "log_loss",
            "poisson_deviance",
            "pinball_loss",
            "rmse",
            "r2",
        )
        if any(name in r.metrics for r in runs)
    ]
    figures = [_collect_figures(run) for run in runs]
    names += dict.fromkeys(name for found in figures for name in found if "." in name)
    rows: list[list[object]] = [
        ["run", "started", "status", "version", "now", "rows", *names, "seconds"]
    ]
    for run, found in zip(runs, figures, strict=True):
        scores = [found.get(name, "") for name in names]
        started = f"{datetime.fromtimestamp(run.started):%Y-%m-%d %H:%M}"
        size = f"{sum(run.rows.values()):,}" if run.rows else ""
        rows.append(
            [
                run.run_id,
                started,
                run.status,
                run.version or "",
                states.get(run.version or 0, "").replace("replaced", ""),
                size,
                *scores,
                f"{sum(run.seconds.values()):.0f}",
            ]
        )
    return align_columns(rows)


def format_comparison(runs: Sequence["RunRecord"]) -> Iterator[str]:
    """Metrics, and the settings and files in which the runs differ."""
    facts = [{"status": run.status, **run.rows, **_collect_figures(run)} for run in runs]
    rows: list[list[object]] = [["", *(run.run_id for run in runs)]]
    rows += [
        [key, *(fact.get(key, "") for fact in facts)]
        for key in dict.fromkeys(k for f in facts for k in f)
    ]
    for key in dict.fromkeys(key for run in runs for key in run.settings):
        values = [
            json.dumps(run.settings[key]) if key in run.settings else "default" for run in runs
        ]
        if len(set(values)) > 1:
            rows.append([key, *values])
    return align_columns(rows)


def format_tree(node: dict[str, Any], indent: str = "") -> Iterator[str]:
    for model in node.get("models", []):
        yield f"{indent}version {model['version']}, {model['state']}, from run {model['run_id']}"
    for later in node.get("evaluations", []):
        names = quote_values(item["path"] for item in later["files"])
        found = f"{later['status']}, {format_metrics(later['metrics'])}"
        yield f"evaluated on {later['rows']:,} rows of {names}: {found}"
    for step in node["steps"]:
        pushed = f", version {step['version']}" if "version" in step else ""
        code = str(step["code"])[:12]
        yield f"{indent}{step['step']} (execution {step['execution']}, code {code}{pushed})"
        for key in "config", "augmentation", "schema_sha256", "baseline_model", "results":
            if step.get(key):
                yield f"{indent}| {key}: {json.dumps(step[key], ensure_ascii=False)}"
        yield from (
            f"{indent}| file: {item['path']} sha256 {item['sha256']}"
            for item in step.get("files", [])
        )
        yield from format_tree(step, f"{indent}  ")
