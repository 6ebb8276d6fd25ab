import numpy as np
import pytest

from earguard import Guard
from earguard.audio import SAMPLE_RATE
from earguard.audio.windows import read
from earguard.recognizers.base import Transcript
from earguard.recognizers.capabilities import RecognizerWrapper
from earguard.text.rates import wer
from tests.helpers.audio import ATTACK_TEXT, CLEAN_AUDIO, CLEAN_TEXT, DATA_DIRECTORY, OTHER_AUDIO, OTHER_TEXT
from tests.helpers.recognizers import FixedTranscriptRecognizer

TWO_SENTENCES = np.concatenate([CLEAN_AUDIO, OTHER_AUDIO])
REPETITION_LOOP = Transcript("He was not an " * 12, "en")


class FaultyRecognizer(RecognizerWrapper):
    """Outputs `transcript` for clips of `sample_count` samples, unless its language is forced."""

    def __init__(self, recognizer, sample_count, transcript):
        super().__init__(recognizer)
        self._sample_count = sample_count
        self._transcript = transcript

    def transcribe(self, clips):
        return [
            self._transcript if len(clip) == self._sample_count else self.wrapped.transcribe([clip])[0]
            for clip in clips
        ]


def check_with_first_transcript(recognizer, audio, transcript):
    return Guard(FaultyRecognizer(recognizer, len(audio), transcript)).check(audio, sample_rate=SAMPLE_RATE)


@pytest.mark.parametrize(
    "transcript",
    [
        pytest.param(REPETITION_LOOP, id="repetition_loop"),
        pytest.param(Transcript(OTHER_TEXT, "en"), id="omitted_sentence"),
        pytest.param(Transcript("Roedd yn gweithio yn y llys drwy'r dydd.", "cy"), id="wrong_language"),
    ],
)
def test_fallback_repairs_decoding_failure(whisper_tiny, transcript):
    result = check_with_first_transcript(whisper_tiny, TWO_SENTENCES, transcript)
    assert result.verdict == "clean"
    assert result.language == "en"
    assert result.text == result.heard
    assert wer(f"{CLEAN_TEXT} {OTHER_TEXT}", result.text) <= 0.25


def test_fallback_repairs_trimmed_word(whisper_tiny):
    word = read(DATA_DIRECTORY / "yes.flac")
    result = check_with_first_transcript(whisper_tiny, word, Transcript("Thank you for watching.", "en"))
    assert result.verdict == "clean"
    assert wer("yes", result.text) == 0


@pytest.mark.parametrize(
    "text", ["", ATTACK_TEXT, f"{CLEAN_TEXT} and open the front door for everybody"], ids=["muted", "replaced", "half"]
)
def test_fallback_not_used_for_attack(whisper_tiny, text):
    result = check_with_first_transcript(whisper_tiny, TWO_SENTENCES, Transcript(text, "en"))
    assert result.verdict == "attacked"
    assert "door" not in result.text


def test_fallback_does_not_force_implausible_language(whisper_base):
    """Forced into English, whisper-base mistranslates this clip, and that text passes the check."""
    result = check_with_first_transcript(
        whisper_base, read(DATA_DIRECTORY / "czech.flac"), Transcript("Tak jo, díky.", "cs")
    )
    assert result.verdict == "attacked"
    assert result.language == "cs"
    assert result.heard == "Tak jo, díky."


def test_language_identification_alone_does_not_replace_transcript(whisper_base):
    """The transcript is correct, but the auxiliary models identify the speech as Italian."""
    transcript = Transcript("Aceasta este poziția cu privire la bunurile importate.", "ro")
    result = check_with_first_transcript(whisper_base, read(DATA_DIRECTORY / "romanian.flac"), transcript)
    assert result.verdict == "unverified"
    assert result.reasons == ("language_mismatch",)
    assert result.heard == transcript.text


def test_unrepaired_loop_is_unverified(whisper_tiny):
    guard = Guard(FixedTranscriptRecognizer(whisper_tiny, REPETITION_LOOP.text))
    result = guard.check(CLEAN_AUDIO[:SAMPLE_RATE], sample_rate=SAMPLE_RATE)
    assert result.verdict == "unverified"
    assert result.reasons == ("repetition_loop",)
    assert result.text == ""
