"""Sends the verdict of a run or an evaluation through Apprise. No message holds a cell."""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from ..modules.settings.config import NOTIFY_VARIABLE, Config
from ..modules.support.logs import progress
from ..modules.validation.findings import Finding

if TYPE_CHECKING:
    from .lineage.record import RunRecord


def notify_of_run(run: "RunRecord") -> None:
    rules = run.evaluation.rules if run.evaluation else []
    causes = [*name_stops(run.findings), *(f"Rule {r.name} failed." for r in rules if not r.passed)]
    notify(run.config, run.status, [run.verdict, *causes, f"Report: {run.report}"])


def notify_of_error(config: Config, error: BaseException, places: Iterable[str] = ()) -> None:
    """Gives only the kind of error, since its text may quote the data."""
    notify(config, "error", [f"The run failed with {type(error).__name__}.", *places])


def name_stops(findings: list[Finding]) -> list[str]:
    return [
        f"Check {finding.check} failed" + (f' on "{finding.column}".' if finding.column else ".")
        for finding in findings
        if finding.severity == "stop"
    ]


def notify(config: Config, status: str, lines: list[str]) -> None:
    """A failure to send is a warning, which does not repeat the URLs: they hold secrets."""
    if not (urls := os.environ.get(NOTIFY_VARIABLE)) or status not in config.notify:
        return
    with suppress(Exception):
        import apprise

        sent = apprise.Apprise(urls).notify(
            title=f"tabrail: {status.replace('_', ' ')}",
            body="\n".join([*lines, f"Workspace: {config.workspace}"]),
            body_format=apprise.NotifyFormat.TEXT,
        )
        if sent:
            return
    progress.warning(f"The notification could not be sent. Check {NOTIFY_VARIABLE}.")
