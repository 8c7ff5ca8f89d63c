"""The end of the report: its findings, and what --verbose would add."""

from hwmon.analysis.findings.choice import Findings
from hwmon.analysis.findings.model import Finding, Weight
from hwmon.phrases import listed, plural
from hwmon.report.view.page import Page, Styled

_MOST_CODES = 3
_ROLES = {Weight.FAILURE: "failure", Weight.PROGRAM: "heading", Weight.CAVEAT: "doubtful"}


def add_findings(page: Page, findings: Findings) -> None:
    first, rest = findings
    shown = (*first, *rest) if page.style.verbose else first
    hidden = [] if page.style.verbose else [f for f in rest if f.weight < Weight.ROUTINE]
    left_out = [] if page.style.verbose else list(dict.fromkeys(page.left_out))
    if hidden:
        number = plural(sum(len(finding.notes) or 1 for finding in hidden), "more note")
        left_out.append(f"{number} ({listed((finding.code for finding in hidden), _MOST_CODES)})")
    if shown or left_out:
        page.line()
    for finding in shown:
        _add_finding(page, finding)
    if left_out:
        page.line(Styled(f"--verbose adds {'; '.join(left_out)}.", "faint"), indent=2)


def _add_finding(page: Page, finding: Finding) -> None:
    unfolded = [note.message for note in finding.notes] if page.style.verbose else []
    for message in unfolded or [finding.message]:
        first, *others = message.split("\n")
        page.line(Styled("note: ", _ROLES.get(finding.weight, "faint")), first, indent=6)
        for line in others:
            page.line(" " * 6, line, indent=6)
