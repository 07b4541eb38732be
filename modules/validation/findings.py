"""What the data gate reports."""

from typing import Self

from pydantic import BaseModel, computed_field

from ..errors import quote_values
from ..reading.columns import get_for_column
from ..reading.partitions import find_root
from ..settings.gates import CheckSettings, Severity, ValidationSettings
from ..support import files

FINDINGS = "findings.json"
ACCEPT = "If this is the new normal, run `tabrail schema accept`."
ONLY_REPORTED = {
    *("new_column", "new_categories", "drift", "odd_file", "likely_typo", "lost_file"),
    "beyond_range",
}
MISLEADING = {"changed_unit", "swapped_columns", "changed_zone"}


class Finding(BaseModel):
    check: str
    column: str | None
    expected: str
    found: str
    examples: list[str] = []
    next_step: str = f"Mend the data at its source. {ACCEPT}"
    severity: Severity = "stop"
    files: list[str] = []  # Those in which it was found.
    folder: str | None = None  # Of the data. Files are named by their path within it.
    cells: int | None = None  # How many more hold a new category than chance explains.

    @property
    def summary(self) -> str:
        subject = f'Column "{self.column}"' if self.column else "The data"
        if self.files:
            folder = find_root(self.files) if self.folder is None else self.folder
            subject += f" in {quote_values((p.removeprefix(folder) for p in self.files), most=3)}"
        return f"{subject}: expected {self.expected}, found {self.found}."

    @computed_field  # type: ignore[prop-decorator]
    @property
    def message(self) -> str:
        examples = f" Examples: {quote_values(self.examples)}." if self.examples else ""
        return f"{self.summary}{examples} {self.next_step}"


class Findings(BaseModel):
    findings: list[Finding]

    def within(self, folder: str) -> Self:
        """Names each finding's files by their path within the data's folder."""
        for finding in self.findings:
            finding.folder = folder
        return self

    @property
    def blocking(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "stop"]

    @property
    def can_be_accepted(self) -> bool:
        """Whether `tabrail schema accept` would change what happens to this data."""
        checks = {finding.check for finding in self.findings}
        return "not_learnable" not in checks and (bool(self.blocking) or "new_column" in checks)

    @property
    def misleading(self) -> list[Finding]:
        """The findings that make predictions wrong, without making the model less sure."""
        return [f for f in self.blocking if f.check in MISLEADING]


def resolve_check_settings(column: str | None, settings: ValidationSettings) -> CheckSettings:
    """The general settings, overlaid with the column's own."""
    if own := get_for_column(settings.columns, column or ""):
        severity = settings.severity | own.severity
        return settings.overlaid(own).model_copy(update={"severity": severity})
    return settings


def grade_findings(findings: list[Finding], settings: ValidationSettings) -> Findings:
    """Gives each finding its severity, drops the ignored ones, and puts the blocking ones first."""
    for finding in findings:
        default = "report" if finding.check in ONLY_REPORTED else finding.severity
        severities: dict = resolve_check_settings(finding.column, settings).severity
        finding.severity = severities.get(finding.check, default)
    kept = [finding for finding in findings if finding.severity != "ignore"]
    return Findings(findings=sorted(kept, key=lambda finding: finding.severity != "stop"))


def load_findings(folder: files.Path) -> Findings:
    path = folder / FINDINGS
    return files.load(path, Findings) if path.exists() else Findings(findings=[])
