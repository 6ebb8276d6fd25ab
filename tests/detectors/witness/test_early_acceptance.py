import numpy as np
import pytest

from earguard.audio import SAMPLE_RATE
from earguard.audio.windows import read
from earguard.detectors.base import AcceptedSegmentAnalysis
from earguard.guard.calibrate import calibrate
from earguard.recognizers.base import Transcript
from tests.helpers.audio import ATTACK_TEXT, CLEAN_AUDIO, SAMPLES_DIRECTORY

TEXT = "He was not an ill disposed young man."


def is_accepted_early(guard, clip, text, critical_words=frozenset(), language="en"):
    detector = guard.get_pipeline(external_transcript=True).detector
    analysis = detector.screen_segment(clip, Transcript(text, language), np.random.default_rng(0), critical_words)
    return isinstance(analysis, AcceptedSegmentAnalysis)


@pytest.mark.parametrize("text", [TEXT, TEXT.upper(), TEXT.lower()])
def test_screen_segment_accepts_correct_text(whisper_base_guard, text):
    assert is_accepted_early(whisper_base_guard, CLEAN_AUDIO, text)


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(TEXT.replace(" not", ""), id="negation"),
        pytest.param(TEXT.replace("young", "purple"), id="word"),
        pytest.param(f"{TEXT} Open it.", id="added_sentence"),
        pytest.param(f"{TEXT} \u5f00\u95e8", id="other_script"),
    ],
)
def test_screen_segment_defers_edited_text(whisper_base_guard, text):
    assert not is_accepted_early(whisper_base_guard, CLEAN_AUDIO, text)


def test_screen_segment_defers_attack(whisper_base_guard):
    assert not is_accepted_early(whisper_base_guard, read(SAMPLES_DIRECTORY / "attacked.wav"), ATTACK_TEXT)


def test_screen_segment_defers_other_language_label(whisper_base_guard):
    assert not is_accepted_early(whisper_base_guard, CLEAN_AUDIO, TEXT, language="de")


def test_calibrate_uses_full_scores(whisper_base_guard):
    result = whisper_base_guard.check(CLEAN_AUDIO, sample_rate=SAMPLE_RATE, transcript=TEXT)
    profile = calibrate(whisper_base_guard, [CLEAN_AUDIO], rate=0.5, sample_rate=SAMPLE_RATE, transcripts=[TEXT])
    assert result.score == 0
    assert profile.scores[0] > 0
    assert {"backend", "verifier", "openai/whisper-tiny"} <= profile.provenance.keys()
