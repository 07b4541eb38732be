"""Says what to do after a run that has not put a model in service."""

import json
import shlex
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...modules.evaluation.result import Rule
from ...modules.registry.workspace import Workspace
from ...modules.validation.findings import Finding, Findings


class Outcome(NamedTuple):
    run_id: str
    status: str
    version: int | None
    findings: list[Finding]
    rules: list[Rule]
    reasons: list[str]


def list_next_steps(run: Outcome, workspace: Workspace) -> list[str]:
    """Returns sentences. Their commands stand in backticks, and work from any folder."""
    if run.status not in ("held", "invalid_data", "not_blessed", "failed"):
        return []
    releases, config = workspace.releases, workspace.config_of(run.run_id)
    if run.status == "held" and run.version not in releases.versions(releases.held):
        return []
    served = max(releases.versions(), default=None)
    steps = [f"Version {served} stays in service." if served else "No model is in service."]
    place = ["--config", config] if config.exists() else ["--workspace", workspace.root]

    def spell(words: str, *more: object) -> str:
        return f"`tabrail {words} {shlex.join(map(str, [*more, *place]))}`"

    if run.status == "held":
        steps.append(f"To put this model in service, run {spell('promote', run.version)}")
    elif run.status == "invalid_data" and Findings(findings=run.findings).can_be_accepted:
        steps.append(f"If this data is the new normal, run {spell('schema accept')}")
    elif run.status == "not_blessed":
        failed = [rule for rule in run.rules if not rule.passed]
        steps += dict.fromkeys(rule.advice for rule in failed if rule.advice)
        if not config.exists():
            return steps
        if len(failed) == len(run.reasons) and all(rule.waiver for rule in failed):
            waived = spell("run", *_spell_settings(failed))
            steps.append(f"To push this model all the same, run {waived}")
        else:
            steps.append(f"Once the cause is mended, run {spell('run')}")
    return steps


def _spell_settings(rules: list[Rule]) -> Iterator[str]:
    """Yields the options that waive these rules. Of two tolerances, the higher one counts."""
    settings: dict[str, Any] = {}
    for key, setting in (pair for rule in rules for pair in rule.waiver.items()):
        is_number = isinstance(setting, float)
        settings[key] = max(setting, settings.get(key, 0)) if is_number else setting
    for key, setting in settings.items():
        yield from ("--set", f"{key}={json.dumps(setting, ensure_ascii=False)}")
