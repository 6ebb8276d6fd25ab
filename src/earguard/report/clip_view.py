"""The view model of one clip: its audio, spectrogram, flagged spans and transcripts."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from earguard.audio import SAMPLE_RATE, Audio, AudioSource
from earguard.audio.encode import encode_audio
from earguard.audio.windows import stream_mono
from earguard.guard.result import Reason, Result, Span, Verdict, Word
from earguard.report.reasons import describe_reasons
from earguard.report.spectrogram import Spectrogram
from earguard.text.align import find_differences
from earguard.text.normalize import split_words

_MP3_BIT_RATE = 48_000
_HEARD_LABEL = "Recognizer output"
_RESTORED_LABEL = "Actually said"
_VERDICT_EXPLANATIONS = {
    Verdict.CLEAN: "The transcript matches the audio.",
    Verdict.ATTACKED: "The transcript does not match the audio, because of an attack or a recognition error. "
    "The restored text is an estimate, so listen before you use it.",
    Verdict.UNVERIFIED: "The transcript could be neither confirmed nor refuted, so do not act on it.",
    Verdict.NO_SPEECH: "There is no speech to transcribe. Any recognizer output is a hallucination, and is discarded.",
}


@dataclass(frozen=True)
class AudioPreview:
    """An MP3 copy of a recording, with its spectrogram and the spans to highlight on it."""

    label: str
    mp3: bytes
    jpeg: bytes
    duration_s: float
    """Always positive, because the template divides by it."""
    spans: Sequence[Span]

    @classmethod
    def from_source(
        cls, source: AudioSource, sample_rate: int | None, label: str = "", spans: Sequence[Span] = ()
    ) -> Self:
        """Decode `source` in one streaming pass. `sample_rate` is required only for an array."""
        spectrogram = Spectrogram()
        sample_count = 0

        def iter_chunks() -> Iterator[Audio]:
            nonlocal sample_count
            for chunk in stream_mono(source, sample_rate):
                spectrogram.add_samples(chunk)
                sample_count += len(chunk)
                yield chunk

        mp3 = encode_audio(iter_chunks(), "mp3", "mp3", bit_rate=_MP3_BIT_RATE)
        return cls(label, mp3, spectrogram.encode_jpeg(), max(1, sample_count) / SAMPLE_RATE, spans)


class DiffWord(NamedTuple):
    text: str
    is_changed: bool


class DiffLine(NamedTuple):
    label: str
    words: list[DiffWord]


@dataclass(frozen=True)
class TranscriptDiff:
    """A word-level comparison of two transcripts."""

    first: DiffLine
    """Its changed words are rendered as deletions."""
    second: DiffLine
    """Its changed words are rendered as insertions."""

    @classmethod
    def from_texts(cls, first: tuple[str, str], second: tuple[str, str], language: str) -> Self:
        """Compare two `(label, text)` pairs under the text normalization of `language`."""
        first_label, first_text = first
        second_label, second_text = second
        first_words = split_words(first_text)
        second_words = split_words(second_text)
        differences = find_differences(first_words, second_words, language)
        first_indices = {index for difference in differences for index in difference.first}
        second_indices = {index for difference in differences for index in difference.second}
        return cls(
            _create_diff_line(first_label, first_words, first_indices),
            _create_diff_line(second_label, second_words, second_indices),
        )


@dataclass(frozen=True)
class ClipView:
    """The data that the `clip.html` template renders."""

    title: str
    verdict: str
    """A `Verdict` value or another status, such as "error". It is also the CSS class of the badge."""
    previews: Sequence[AudioPreview] = ()
    diffs: Sequence[TranscriptDiff] = ()
    details: dict[str, str] = field(default_factory=dict)
    """Further lines of text, by label."""
    words: Sequence[Word] = ()
    explanation: str = ""
    """What the verdict means."""

    @classmethod
    def from_result(cls, title: str, result: Result, source: AudioSource, engine: str | None = None) -> Self:
        """Create the view of a check. `source` is the encoded recording, and `engine` the name of its recognizer."""
        diffs = []
        details = {}
        if result.verdict is Verdict.ATTACKED:
            texts = (_HEARD_LABEL, result.heard), (_RESTORED_LABEL, result.text)
            diffs.append(TranscriptDiff.from_texts(*texts, result.language or "en"))
        elif result.heard:
            details[_HEARD_LABEL] = result.heard
        if result.reasons:
            details["Reason"] = describe_reasons(result)
        # A low score beside any other verdict would wrongly suggest that the recording passed.
        if result.verdict is Verdict.CLEAN or Reason.HIGH_SCORE in result.reasons:
            details["Anomaly score"] = f"{result.score:g} (p = {result.p_value:.2g})"
        if engine:
            details["Engine"] = engine
        previews = [AudioPreview.from_source(source, None, spans=result.spans)]
        return cls(title, result.verdict, previews, diffs, details, result.words, _VERDICT_EXPLANATIONS[result.verdict])


def _create_diff_line(label: str, words: Sequence[str], changed_indices: Set[int]) -> DiffLine:
    return DiffLine(label, [DiffWord(word, index in changed_indices) for index, word in enumerate(words)])
