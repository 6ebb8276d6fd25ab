"""HTML parsing and untrusted text for the report tests."""

from html.parser import HTMLParser
from typing import NamedTuple

from hypothesis import strategies as st

_MARKUP_FRAGMENTS = [*"<>\"'&|\n\u202e\udc80 ", "<script>", "</dd>", "{{ 7 }}", "onload=", "a"]
UNTRUSTED_TEXT = st.lists(st.sampled_from(_MARKUP_FRAGMENTS)).map("".join)


class Element(NamedTuple):
    tag: str
    attributes: dict[str, str]


class _ElementCollector(HTMLParser):
    def __init__(self):
        super().__init__()
        self.elements = []

    def handle_starttag(self, tag, attrs):
        self.elements.append(Element(tag, dict(attrs)))


def parse_elements(html):
    collector = _ElementCollector()
    collector.feed(html)
    return collector.elements
