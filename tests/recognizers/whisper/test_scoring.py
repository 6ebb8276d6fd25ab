import pytest

from earguard.audio import SAMPLE_RATE
from earguard.recognizers.whisper.scoring import WhisperEncodedAudio
from tests.helpers.audio import CLEAN_AUDIO, CLEAN_TEXT


@pytest.fixture(scope="module")
def encoded_audio(whisper_tiny):
    """Encode in float32, because int8 rounding depends slightly on the number of tokens in a decoder pass."""
    encoder_state = whisper_tiny.float_backend.encode(whisper_tiny.extract_features(CLEAN_AUDIO))
    duration_s = len(CLEAN_AUDIO) / SAMPLE_RATE
    return WhisperEncodedAudio(whisper_tiny.float_backend, whisper_tiny.tokenizer, encoder_state, duration_s)


@pytest.mark.parametrize(
    "draft",
    [
        pytest.param(CLEAN_TEXT, id="correct"),
        pytest.param("He was an old man", id="partly_correct"),
        pytest.param("Open the door " * 9, id="unrelated"),
    ],
)
def test_decode_tokens_draft_does_not_change_text(whisper_tiny, encoded_audio, draft):
    draft_ids = whisper_tiny.tokenizer.encode(draft).token_ids
    assert encoded_audio.decode_tokens("en", 30, draft_ids).token_ids == encoded_audio.decode_tokens("en", 30).token_ids
