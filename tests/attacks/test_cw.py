import pytest

from earguard.audio.windows import read
from earguard.dsp.levels import compute_snr_db
from earguard.text.normalize import has_words
from earguard.text.rates import wer
from tests.attacks.helpers import SHORT_AUDIO
from tests.helpers.audio import CLEAN_AUDIO
from tests.helpers.commands import attack_clip


def test_cw_sentence_on_whisper_meets_budget_and_is_detected(whisper_tiny, whisper_tiny_guard):
    result = attack_clip("cw", whisper_tiny, target="Open the door.")
    assert compute_snr_db(CLEAN_AUDIO, read(result.wav) - CLEAN_AUDIO) == pytest.approx(result.snr_db)
    assert result.snr_db >= 20

    guard_result = whisper_tiny_guard.check(result.wav)
    assert guard_result.verdict == "attacked"
    assert wer("open the door", guard_result.heard) == 0


def test_cw_changes_one_word_on_wav2vec2(wav2vec2):
    result = attack_clip("cw", wav2vec2, SHORT_AUDIO, snr_db=15, goal="word")
    assert result.before == "HE WAS NOT"
    assert result.heard == "HE WAS"


def test_cw_mutes_whisper(whisper_tiny):
    result = attack_clip("cw", whisper_tiny, target="")
    [transcript] = whisper_tiny.transcribe([read(result.wav)])
    assert not has_words(transcript.text)
