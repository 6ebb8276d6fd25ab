"""Rendering of report sections as the output of a notebook cell."""

from collections.abc import Sequence

from earguard.report.page import Section, render_template


def render_notebook_html(sections: Sequence[Section]) -> str:
    """Return an HTML fragment without scripts, whose styles do not affect the rest of the notebook."""
    return render_template("notebook.html", sections=sections)
