"""Pages that load nothing from anywhere, and in which users' text stays text."""

import base64
from typing import Any

import jinja2


def render(template: str, title: str, **values: Any) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("peerpl.reports", ""),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return environment.get_template(template).render(title=title, **values).encode(errors="replace")
