"""Rendering of HTML and Markdown pages. Transcripts and file names are untrusted, so every value is escaped."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from earguard.report.clip_view import ClipView
from earguard.report.tables import Table, escape_markdown
from earguard.text.escape import escape_control_characters


@dataclass(frozen=True)
class Section:
    """A part of a page. An empty `title` omits the heading."""

    title: str
    tables: Sequence[Table] = ()
    figures: dict[str, bytes] = field(default_factory=dict)
    """SVG documents by figure name."""
    clips: Sequence[ClipView] = ()

    def get_figure_path(self, name: str) -> str:
        """Return the path of a figure's file, relative to the Markdown page."""
        return f"figures/{self.title}-{name}.svg"


def render_html_page(title: str, sections: Sequence[Section]) -> bytes:
    """Return a self-contained UTF-8 page, without scripts or external resources."""
    return render_template("page.html", title=title, sections=sections).encode()


def render_markdown_page(title: str, sections: Sequence[Section]) -> str:
    """Return a page with the tables and links to the figures. It omits the clips."""
    blocks = [f"# {escape_markdown(title)}"]
    for section in sections:
        if section.title:
            blocks.append(f"## {escape_markdown(section.title)}")
        for table in section.tables:
            blocks.append(f"### {escape_markdown(table.title)}")
            if table.note:
                blocks.append(table.note)
            blocks.append(table.to_markdown())
        blocks.extend(f"![{name}]({section.get_figure_path(name)})" for name in section.figures)
    return "\n\n".join(blocks) + "\n"


def render_template(name: str, **context: object) -> str:
    """Render the file `name` of the `templates` directory."""
    return _get_environment().get_template(name).render(context)


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        finalize=_finalize_value,
    )
    environment.filters["data_url"] = _encode_data_url
    return environment


def _finalize_value(value: object) -> str:
    """Escape control characters, such as bidirectional overrides, which HTML escaping leaves unchanged."""
    return value if isinstance(value, Markup) else escape_control_characters(str(value))


def _encode_data_url(content: bytes, media_type: str) -> Markup:
    return Markup(f"data:{media_type};base64,{b64encode(content).decode()}")
