import subprocess
import sys

import pytest
import transformers

from earguard.errors import ModelError, UsageError
from earguard.recognizers.loading import apply_language, load_recognizer
from tests.helpers.audio import WHISPER_TINY


def test_load_recognizer_directory(tmp_path, whisper_tiny):
    transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER_TINY).save_pretrained(tmp_path)
    transformers.AutoFeatureExtractor.from_pretrained(WHISPER_TINY).save_pretrained(tmp_path)
    with pytest.raises(ModelError, match="tokenizer files are missing"):
        load_recognizer(str(tmp_path))

    transformers.AutoProcessor.from_pretrained(WHISPER_TINY).save_pretrained(tmp_path)
    assert load_recognizer(str(tmp_path)).fingerprint == whisper_tiny.fingerprint

    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(ModelError, match="safetensors"):
        load_recognizer(str(tmp_path))


@pytest.mark.slow
def test_load_recognizer_unsupported_model_type(tmp_path):
    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(ModelError, match="model_type='bert'"):
        load_recognizer(str(tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        pytest.param({"language": "klingon"}, "klingon", id="language"),
        pytest.param({"device": "cuda:99"}, "device='cuda:99'", id="device"),
    ],
)
def test_load_recognizer_invalid_option(options, expected_message):
    with pytest.raises(UsageError, match=expected_message):
        load_recognizer(WHISPER_TINY, **options)


@pytest.mark.parametrize(
    ("name", "module_name", "extra"),
    [
        pytest.param("kaldi:x", "vosk", "kaldi", id="kaldi"),
        pytest.param("lingvo:x", "tensorflow", "lingvo", id="lingvo"),
        pytest.param("faster-whisper:x", "faster_whisper", "faster-whisper", id="faster_whisper"),
        pytest.param("sphinx", "pocketsphinx", "sphinx", id="sphinx"),
    ],
)
def test_load_recognizer_missing_extra(monkeypatch, name, module_name, extra):
    monkeypatch.setitem(sys.modules, module_name, None)
    with pytest.raises(UsageError, match=rf'pip install "\.\[{extra}\]"'):
        load_recognizer(name)


@pytest.mark.slow
def test_load_recognizer_sphinx_does_not_import_torch():
    script = """
import sys
from earguard.recognizers.loading import load_recognizer
load_recognizer("sphinx")
print("torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def test_apply_language_multilingual_model(whisper_tiny):
    assert apply_language(whisper_tiny, "German").language == "de"
    assert whisper_tiny.language is None


def test_apply_language_conflicts_with_fixed_language(deepspeech):
    with pytest.raises(UsageError, match="language='de'"):
        apply_language(deepspeech, "de")
