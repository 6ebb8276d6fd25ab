from unittest.mock import Mock

import pytest
import transformers
from ctranslate2.converters import TransformersConverter
from faster_whisper import WhisperModel

from earguard import Guard
from earguard.audio import SAMPLE_RATE
from earguard.audio.windows import read
from earguard.errors import ModelError, UsageError
from earguard.recognizers.loading import apply_language, load_recognizer
from earguard.report.timed_transcript import build_timed_transcript
from earguard.text.rates import wer
from tests.helpers.audio import CLEAN_AUDIO, CLEAN_TEXT, DATA_DIRECTORY, WHISPER_BASE

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    model_directory = tmp_path_factory.mktemp("faster-whisper")
    TransformersConverter(WHISPER_BASE).convert(str(model_directory), force=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained(WHISPER_BASE)
    tokenizer.backend_tokenizer.save(str(model_directory / "tokenizer.json"))
    return model_directory


@pytest.fixture(scope="module")
def recognizer(model_directory):
    return load_recognizer(f"faster-whisper:{model_directory}")


def test_transcribe_detects_language(recognizer):
    english, german = recognizer.transcribe([CLEAN_AUDIO, read(DATA_DIRECTORY / "espeak-de.flac")])
    assert wer(CLEAN_TEXT, english.text) == 0
    assert english.language == "en"
    assert german.language == "de"


def test_guard_benign_audio(recognizer):
    result = Guard(recognizer).check(CLEAN_AUDIO, sample_rate=SAMPLE_RATE)
    assert result.verdict == "clean"
    assert wer(CLEAN_TEXT, result.text) == 0


def test_guard_loaded_model_with_engine_options(model_directory):
    model = WhisperModel(str(model_directory), compute_type="int8")
    model.transcribe = Mock(wraps=model.transcribe)
    guard = Guard(model, engine_options={"beam_size": 2, "prompt": "Sense and Sensibility."})
    result = guard.check(CLEAN_AUDIO, sample_rate=SAMPLE_RATE, language="en", engine_options={"word_timestamps": True})
    expected = {"beam_size": 2, "initial_prompt": "Sense and Sensibility.", "language": "en"}
    assert {name: model.transcribe.call_args.kwargs[name] for name in expected} == expected
    assert result.verdict == "clean"
    [segment] = build_timed_transcript(result).segments
    assert -1 < segment.avg_logprob < 0
    assert 0 < segment.no_speech_prob < 0.5
    assert 0 < segment.words[-1].probability <= 1


def test_apply_language_unknown_to_model(recognizer):
    with pytest.raises(UsageError, match="yue"):
        apply_language(recognizer, "yue")


def test_load_recognizer_empty_directory(tmp_path):
    with pytest.raises(ModelError, match="cannot load"):
        load_recognizer(f"faster-whisper:{tmp_path}")
