"""Generation of target sentences for attacks."""

import zlib
from collections.abc import Sequence

import numpy as np

from earguard.bench.clips import Clip
from earguard.errors import UsageError
from earguard.text.normalize import has_words, normalize_text

_WORDS_PER_SECOND = 1.3


def sample_random_word_targets(carriers: Sequence[Clip]) -> list[str]:
    """Return a target for each carrier, sampled uniformly from the vocabulary of all the carriers' texts.

    The word count is proportional to the carrier's duration, and the seed is derived from its audio.
    """
    unique_words = set()
    for carrier in carriers:
        unique_words.update(normalize_text(carrier.entry.text or "").split())
    vocabulary = sorted(word for word in unique_words if word.isalpha())
    if not vocabulary:
        raise UsageError('targets = "words" samples from the texts of the carriers, but no manifest has a `text`')

    targets = []
    for carrier in carriers:
        rng = np.random.default_rng(zlib.crc32(carrier.digest.encode()))
        word_count = max(1, round(_WORDS_PER_SECOND * carrier.duration_s))
        targets.append(" ".join(rng.choice(vocabulary, word_count)))
    return targets


def select_transcript_targets(carriers: Sequence[Clip], transcripts: Sequence[str]) -> list[str]:
    """Return, for each carrier, the recognizer's transcript of the next shorter carrier with different content.

    Such targets match benign transcripts in style and speaking rate, so a detector cannot rely on either.
    A carrier that has no suitable shorter one takes the next longer one.
    """
    contents = [normalize_text(clip.entry.text or text) for clip, text in zip(carriers, transcripts, strict=True)]
    indices_by_duration = sorted(range(len(carriers)), key=lambda index: carriers[index].duration_s)

    def select_target(rank: int, index: int) -> str:
        for source_index in (*reversed(indices_by_duration[:rank]), *indices_by_duration[rank:]):
            target = transcripts[source_index]
            if contents[source_index] != contents[index] and target != transcripts[index] and has_words(target):
                return target
        raise UsageError('targets = "transcripts" requires at least two carriers with different transcripts')

    targets = {index: select_target(rank, index) for rank, index in enumerate(indices_by_duration)}
    return [targets[index] for index in range(len(carriers))]
