"""How the figures stand against their budgets."""

from collections.abc import Sequence

from hwmon.analysis.budgets import verdicts
from hwmon.report.view.page import Page, Styled
from hwmon.result import BudgetCheck


def add_budgets(page: Page, checks: Sequence[BudgetCheck], title: str = "Budgets") -> None:
    if not checks:
        return
    page.line()
    page.line(Styled(title, "heading"))
    for outcome, message in verdicts(checks, page.style.verbose):
        page.line(Styled(f"{outcome}: ", "good" if outcome == "passed" else "failure"), message, indent=2)
