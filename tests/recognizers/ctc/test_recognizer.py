import json

import numpy as np
import pytest
import torch
import transformers

from earguard.audio import SAMPLE_RATE
from earguard.errors import UsageError
from earguard.recognizers.base import Transcript
from earguard.recognizers.fingerprint import compute_model_fingerprint
from earguard.recognizers.loading import load_recognizer
from tests.helpers.audio import CLEAN_AUDIO, OTHER_AUDIO, WAV2VEC2, make_silence, make_white_noise
from tests.helpers.checkpoints import link_checkpoint, update_json_file
from tests.recognizers.transcription import transcribe_texts, transcribe_with_pipeline


def save_random_checkpoint(directory, architecture, feature_extractor_name, **options):
    """Save a small CTC model with random weights and the tokenizer of wav2vec 2.0."""
    torch.manual_seed(0)
    config = getattr(transformers, f"{architecture}Config")(
        vocab_size=32, hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32, **options
    )
    getattr(transformers, f"{architecture}ForCTC")(config).save_pretrained(directory)
    getattr(transformers, feature_extractor_name)().save_pretrained(directory)
    transformers.AutoTokenizer.from_pretrained(WAV2VEC2).save_pretrained(directory)


def test_transcribe_matches_transformers(wav2vec2):
    clips = [CLEAN_AUDIO, OTHER_AUDIO + make_white_noise(len(OTHER_AUDIO) / SAMPLE_RATE, 0.03)]
    assert transcribe_texts(wav2vec2, clips) == transcribe_with_pipeline(WAV2VEC2, clips)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("architecture", "feature_extractor_name"),
    [
        ("Hubert", "Wav2Vec2FeatureExtractor"),
        ("WavLM", "Wav2Vec2FeatureExtractor"),
        ("Data2VecAudio", "Wav2Vec2FeatureExtractor"),
        ("SEW", "Wav2Vec2FeatureExtractor"),
        ("Wav2Vec2Conformer", "Wav2Vec2FeatureExtractor"),
        ("Wav2Vec2Bert", "SeamlessM4TFeatureExtractor"),
    ],
)
def test_recognizer_other_architecture(tmp_path, architecture, feature_extractor_name):
    save_random_checkpoint(tmp_path, architecture, feature_extractor_name)
    recognizer = load_recognizer(str(tmp_path))
    clip = CLEAN_AUDIO[:SAMPLE_RATE]
    assert transcribe_texts(recognizer, [clip]) == transcribe_with_pipeline(str(tmp_path), [clip])

    target = Transcript("GO", "en")
    waveform = torch.tensor(clip, requires_grad=True)
    [gradient] = torch.autograd.grad(recognizer.create_loss(target, smooth=True)(waveform[None]).nll, waveform)
    assert gradient.any()
    assert recognizer.encode_audio(waveform.detach().numpy()).compute_word_costs(target).sum() > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        pytest.param({}, id="base"),
        pytest.param({"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}, id="large"),
    ],
)
def test_compute_logits_wav2vec2_architecture_matches_transformers(tmp_path, options):
    save_random_checkpoint(tmp_path, "Wav2Vec2", "Wav2Vec2FeatureExtractor", **options)
    recognizer = load_recognizer(str(tmp_path))
    model = transformers.AutoModelForCTC.from_pretrained(tmp_path).requires_grad_(False)
    inputs = transformers.Wav2Vec2FeatureExtractor()(CLEAN_AUDIO, sampling_rate=SAMPLE_RATE, return_tensors="pt")
    [transcript] = recognizer.transcribe([CLEAN_AUDIO])
    np.testing.assert_allclose(transcript.logits, model(**inputs).logits[0], atol=1e-4)
    assert [transcript.text] == transcribe_with_pipeline(str(tmp_path), [CLEAN_AUDIO])
    assert recognizer.fingerprint == compute_model_fingerprint(model.parameters())


@pytest.mark.slow
@pytest.mark.parametrize("option", ["clean_up_tokenization_spaces", "do_lower_case"])
def test_character_tokenizer_matches_transformers(tmp_path, option):
    link_checkpoint(WAV2VEC2, tmp_path)
    update_json_file(tmp_path / "tokenizer_config.json", **{option: True})
    expected_tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    tokenizer = load_recognizer(str(tmp_path)).tokenizer
    rng = np.random.default_rng(0)
    token_ids = expected_tokenizer.convert_tokens_to_ids(["<pad>", "<unk>", "|", "'", "S", "A"])
    for frames in rng.choice(token_ids, (200, 6)).tolist():
        assert tokenizer.decode_frames(frames) == expected_tokenizer.decode(frames).strip()


def test_transcribe_reports_probabilities(deepspeech):
    [speech, silence] = [deepspeech.transcribe([clip])[0].details for clip in (CLEAN_AUDIO, make_silence(0.1))]
    assert -2 < speech.avg_logprob < 0
    assert speech.no_speech_prob < 0.01
    assert silence.no_speech_prob > speech.no_speech_prob


@pytest.mark.slow
def test_recognizer_reads_blank_and_language_model_from_configuration(tmp_path, caplog):
    save_random_checkpoint(tmp_path, "Hubert", "Wav2Vec2FeatureExtractor")
    update_json_file(tmp_path / "config.json", blank_token_id=0, pad_token_id=1)
    update_json_file(tmp_path / "preprocessor_config.json", processor_class="Wav2Vec2ProcessorWithLM")
    assert load_recognizer(str(tmp_path)).tokenizer.blank_id == 0
    assert "has a language model" in caplog.text


@pytest.mark.slow
def test_recognizer_rejects_language_that_needs_another_adapter(tmp_path):
    save_random_checkpoint(tmp_path, "Wav2Vec2", "Wav2Vec2FeatureExtractor")
    vocabulary = json.loads((tmp_path / "vocab.json").read_text())
    (tmp_path / "vocab.json").write_text(json.dumps({"eng": vocabulary, "deu": vocabulary}))
    update_json_file(tmp_path / "tokenizer_config.json", target_lang="eng")
    update_json_file(tmp_path / "config.json", adapter_attn_dim=16)
    with pytest.raises(UsageError, match="one adapter per language"):
        load_recognizer(str(tmp_path), language="de")
