from storage.cache import Outputs
from storage.tables import Ref, Refs
from tasks.report.content import Subject, gather_content
from tasks.report.page import Assets, render_page
from tasks.stage import stage

REPORT = "report.html"


@stage("report", libraries=("jinja2",))
def render_report(
    subject: Subject,
    tables: Refs,
    curves: list[Ref],
    evidence: dict[str, Refs],
    accounts: dict[str, Refs],
    assets: Assets,
) -> Outputs:
    """One HTML file that works offline: the forecasts, the account, the evidence, the clusters and the faults."""
    return {REPORT: render_page(gather_content(subject, tables, curves, evidence, accounts), assets).encode()}
