from hypothesis import given

from earguard.guard.result import Span
from earguard.report.clip_view import AudioPreview, ClipView, TranscriptDiff
from earguard.report.page import Section, render_html_page, render_markdown_page
from earguard.report.tables import Table
from tests.report.markup import UNTRUSTED_TEXT, parse_elements


def render_page_with_text(text):
    """Render a page that has `text` in every untrusted position."""
    preview = AudioPreview("", b"mp3", b"jpeg", 3, [Span(0, 1, text, text)])
    diff = TranscriptDiff.from_texts(("first", f"x {text}"), ("second", f"x {text}"), "en")
    clip = ClipView(text, "clean", [preview], [diff], {"label": text})
    table = Table("title", "note", ["column"], [[text]])
    return render_html_page(text, [Section("section", [table], clips=[clip])]).decode()


def get_structure(html):
    return [(element.tag, list(element.attributes)) for element in parse_elements(html)]


@given(UNTRUSTED_TEXT)
def test_html_page_escapes_untrusted_text(text):
    html = render_page_with_text(text)
    assert "\u202e" not in html
    assert get_structure(html) == get_structure(render_page_with_text("harmless"))


def test_html_page_marks_changed_words():
    diff = TranscriptDiff.from_texts(("heard", "open the door"), ("said", "close the door"), "en")
    html = render_html_page("title", [Section("", clips=[ClipView("clip", "attacked", diffs=[diff])])]).decode()
    assert "<del>open</del> the door" in html
    assert "<ins>close</ins> the door" in html


def test_markdown_page_has_tables_and_figure_links():
    section = Section("model", [Table("Scores", "A note.", ["a"], [[1]])], {"roc": b"<svg/>"})
    assert render_markdown_page("Title", [section]) == (
        "# Title\n\n## model\n\n### Scores\n\nA note.\n\n| a |\n|---|\n| 1 |\n\n![roc](figures/model-roc.svg)\n"
    )
