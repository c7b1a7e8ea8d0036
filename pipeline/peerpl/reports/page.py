"""A report as one HTML page."""

from peerpl.reports.plots import plots
from peerpl.reports.sections import Section
from peerpl.reports.tables import HEADINGS, LEGEND, table
from peerpl.reports.templates import render


def as_html(sections: list[Section], notes: list[str]) -> bytes:
    values = {"headings": HEADINGS, "legend": LEGEND, "table": table, "plots": plots}
    return render("page.html", "PeerPL report", sections=sections, notes=notes, **values)
