"""A report as one HTML page that loads nothing from anywhere."""

import base64
from importlib import resources

import jinja2

from peerpl.reports.plots import plots
from peerpl.reports.sections import Section
from peerpl.reports.tables import HEADINGS, LEGEND, table


def as_html(sections: list[Section], notes: list[str]) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    template = environment.from_string(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.render(
        sections=sections, notes=notes, headings=HEADINGS, legend=LEGEND, table=table, plots=plots
    )
