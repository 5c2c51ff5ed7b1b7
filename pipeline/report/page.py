"""Renders `report.html`: one file that loads nothing."""

from pathlib import Path
from typing import Any

import jinja2


def render_report(report: dict[str, Any], recipe: dict[str, Any]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parents[1]),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report/report.html").render(report=report, recipe=recipe)
