import numpy as np
import pytest
import torch
import transformers

from earguard.audio import SAMPLE_RATE
from earguard.audio.windows import read
from earguard.errors import UsageError
from earguard.recognizers.base import Transcript
from earguard.recognizers.loading import load_recognizer
from tests.helpers.audio import (
    CLEAN_AUDIO,
    DATA_DIRECTORY,
    LONG_CLIPS,
    OTHER_AUDIO,
    WHISPER_TINY,
    make_silence,
    make_white_noise,
)
from tests.helpers.checkpoints import link_checkpoint, update_json_file
from tests.recognizers.transcription import transcribe_texts, transcribe_with_pipeline

GREEDY_DECODING = {"num_beams": 1}


def test_transcribe_matches_transformers(whisper_tiny):
    noisy_clip = LONG_CLIPS[0] + make_white_noise(len(LONG_CLIPS[0]) / SAMPLE_RATE, 0.03)
    clips = [CLEAN_AUDIO, noisy_clip, read(DATA_DIRECTORY / "espeak-de.flac"), make_silence(1)]
    expected = transcribe_with_pipeline(WHISPER_TINY, clips, generate_kwargs=GREEDY_DECODING)
    assert transcribe_texts(whisper_tiny, clips) == expected


@pytest.mark.slow
def test_transcribe_english_only_model_matches_transformers():
    model_name = f"{WHISPER_TINY}.en"
    recognizer = load_recognizer(model_name)
    expected = transcribe_with_pipeline(model_name, [OTHER_AUDIO], generate_kwargs=GREEDY_DECODING)
    assert recognizer.language == "en"
    assert transcribe_texts(recognizer, [OTHER_AUDIO]) == expected


def test_create_loss_shared_padding_agrees_with_transcribe(whisper_tiny):
    [transcript] = whisper_tiny.transcribe([CLEAN_AUDIO])
    waveforms = torch.tensor(np.stack([CLEAN_AUDIO, OTHER_AUDIO[: len(CLEAN_AUDIO)]]))
    assert whisper_tiny.create_loss(transcript)(waveforms).matches_target == [True, False]


def test_create_loss_ignores_detected_language_after_with_language(whisper_tiny):
    recognizer = whisper_tiny.with_language("de")
    [transcript] = recognizer.transcribe([CLEAN_AUDIO[:SAMPLE_RATE]])
    assert recognizer.create_loss(transcript)(torch.tensor(CLEAN_AUDIO[None, :SAMPLE_RATE])).matches_target == [True]


def test_create_loss_unknown_language(whisper_tiny):
    with pytest.raises(UsageError, match="language='xx'"):
        whisper_tiny.create_loss(Transcript("yes", "xx"))


def test_transcribe_no_speech_probability_of_silence(whisper_tiny):
    assert whisper_tiny.transcribe([make_silence(1)])[0].details.no_speech_prob > 0.5


def test_tokenizer_reads_forced_tokens_of_model_config(tmp_path, whisper_tiny):
    link_checkpoint(WHISPER_TINY, tmp_path)
    token_ids = transformers.WhisperTokenizer.from_pretrained(tmp_path).convert_tokens_to_ids(
        ["<|de|>", "<|translate|>"]
    )
    update_json_file(tmp_path / "config.json", forced_decoder_ids=list(enumerate(token_ids, 1)))
    update_json_file(tmp_path / "generation_config.json", forced_decoder_ids=None)
    tokenizer = load_recognizer(str(tmp_path)).tokenizer
    assert tokenizer.language == "de"
    assert tokenizer.is_preset_to_translate
    assert not whisper_tiny.tokenizer.is_preset_to_translate


def test_tokenizer_older_file_format(tmp_path, whisper_tiny):
    link_checkpoint(WHISPER_TINY, tmp_path)
    (tmp_path / "tokenizer.json").unlink()
    tokenizer = load_recognizer(str(tmp_path)).tokenizer
    text = "Zahl 1.50 €, bitte! 你好"
    assert tokenizer.encode(text) == whisper_tiny.tokenizer.encode(text)
    assert tokenizer.build_prompt("de") == whisper_tiny.tokenizer.build_prompt("de")
