"""The compression ratio of a text, which Whisper uses to detect repetition loops."""

import zlib

# The threshold in Radford et al. (2022).
_MAX_COMPRESSION_RATIO = 2.4


def has_repetition_loop(text: str) -> bool:
    return compute_compression_ratio(text) > _MAX_COMPRESSION_RATIO


def compute_compression_ratio(text: str) -> float:
    """Return the UTF-8 size of `text` divided by its zlib-compressed size. It is 0 for an empty text."""
    encoded = text.encode()
    return len(encoded) / len(zlib.compress(encoded))
