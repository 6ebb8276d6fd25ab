"""Hypothesis strategies for transcripts."""

from hypothesis import strategies as st

TEXTS = st.text() | st.text("0123456789 .,$-stndh'([<") | st.text("ab 我们.")
"""Arbitrary Unicode, with extra weight on numbers, brackets and a script without spaces."""
