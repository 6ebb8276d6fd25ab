"""Characters that correspond to no speech, so that no audio can verify them, but that a program may act on."""

import regex

_UNSPOKEN_CHARACTER = regex.compile(
    # Controls, format and private-use characters, surrogates, variation selectors and symbols (enclosed letters).
    r"[[\p{C}\p{Variation_Selector}\p{So}\p{Sk}\p{Sm}]"
    # Except for line breaks and the symbols that recognizers output.
    r"--[\t\n\r\x21-\x7e\xa1-\xac\xae-\xff\u2103\u2109\u2212\u266a-\u266c\uff5e\u200c-\u200f]]"
    # Some scripts require joiners and direction marks, but never two in sequence, and never between ASCII characters.
    r"|[\u200c-\u200f]{2,}|(?<![^\x00-\x7f])[\u200c-\u200f](?![^\x00-\x7f])",
    regex.VERSION1,
)


def has_unspoken_characters(text: str) -> bool:
    return _UNSPOKEN_CHARACTER.search(text) is not None


def remove_unspoken_characters(text: str) -> str:
    spoken_text: str = _UNSPOKEN_CHARACTER.sub("", text)
    return spoken_text
