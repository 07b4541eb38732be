"""What the data gate reports."""

import os

from pydantic import BaseModel, computed_field

from ..errors import quoted
from ..reading.columns import for_column
from ..settings.gates import CheckSettings, Severity, ValidationSettings

ACCEPT = "If this is the new normal, run `tabrail schema accept`."
ONLY_REPORTED = {"new_column", "new_categories", "drift", "odd_file", "label_leak", "likely_typo"}


class Finding(BaseModel):
    check: str
    column: str | None
    expected: str
    found: str
    examples: list[str] = []
    next_step: str = f"Mend the data at its source. {ACCEPT}"
    severity: Severity = "stop"
    files: list[str] = []  # Those in which it was found.
    cells: int | None = None  # How many hold a new category.

    @property
    def summary(self) -> str:
        subject = f'Column "{self.column}"' if self.column else "The data"
        subject += f" in {quoted(map(os.path.basename, self.files), most=3)}" * bool(self.files)
        return f"{subject}: expected {self.expected}, found {self.found}."

    @computed_field  # type: ignore[prop-decorator]
    @property
    def message(self) -> str:
        examples = f" Examples: {quoted(self.examples)}." if self.examples else ""
        return f"{self.summary}{examples} {self.next_step}"


class Findings(BaseModel):
    findings: list[Finding]

    @property
    def blocking(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "stop"]

    @property
    def misleading(self) -> list[Finding]:
        """Those that make predictions wrong without making the model any less sure of them."""
        return [f for f in self.blocking if f.check in ("changed_unit", "swapped_columns")]


def settings_for(column: str | None, settings: ValidationSettings) -> CheckSettings:
    """The general settings, overlaid with the column's own."""
    if own := for_column(settings.columns, column or ""):
        severity = settings.severity | own.severity
        return settings.overlaid(own).model_copy(update={"severity": severity})
    return settings


def graded(findings: list[Finding], settings: ValidationSettings) -> Findings:
    """Gives each finding its severity, drops the ignored ones, and puts the blocking ones first."""
    for finding in findings:
        default = "report" if finding.check in ONLY_REPORTED else finding.severity
        severities: dict = settings_for(finding.column, settings).severity
        finding.severity = severities.get(finding.check, default)
    kept = [finding for finding in findings if finding.severity != "ignore"]
    return Findings(findings=sorted(kept, key=lambda finding: finding.severity != "stop"))
