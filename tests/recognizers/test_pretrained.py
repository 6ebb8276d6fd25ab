"""Behavior that the Whisper and CTC recognizers have in common."""

import numpy as np
import pytest
import torch

from earguard.audio import SAMPLE_RATE
from earguard.recognizers.base import Transcript
from earguard.recognizers.loading import load_recognizer
from earguard.text.rates import wer
from tests.helpers.audio import CLEAN_AUDIO, CLEAN_TEXT, LONG_CLIPS, WAV2VEC2, WHISPER_TINY
from tests.recognizers.transcription import transcribe_texts

pytestmark = pytest.mark.slow

REFERENCE = Transcript("He was not an ill disposed young man.", "en")
SUBSTITUTED = Transcript("He was not an ill disposed purple man.", "en")
SUBSTITUTED_WORD_INDEX = 6


@pytest.fixture(scope="module", params=["whisper_tiny", "wav2vec2"])
def recognizer(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def encoded_clip(recognizer):
    return recognizer.encode_audio(CLEAN_AUDIO)


@pytest.fixture(scope="module")
def encoded_first_second(recognizer):
    return recognizer.encode_audio(CLEAN_AUDIO[:SAMPLE_RATE])


def test_transcribe_batch_matches_single_clips(recognizer):
    clips = [CLEAN_AUDIO[:SAMPLE_RATE], np.concatenate(LONG_CLIPS)]
    expected = [transcribe_texts(recognizer, [clip])[0] for clip in clips]
    assert transcribe_texts(recognizer, clips) == expected


@pytest.mark.parametrize("scale", [0.5, 2])
def test_transcribe_with_window_clean_speech(recognizer, scale):
    assert wer(CLEAN_TEXT, recognizer.transcribe_with_window(CLEAN_AUDIO, scale).text) <= 0.4


def test_decode_greedy_clean_speech(encoded_clip):
    assert wer(CLEAN_TEXT, encoded_clip.decode_greedy("en").text) <= 0.25


def test_compute_word_costs_substituted_word(encoded_clip):
    reference_costs = encoded_clip.compute_word_costs(REFERENCE)
    substituted_costs = encoded_clip.compute_word_costs(SUBSTITUTED)
    assert substituted_costs.argmax() == SUBSTITUTED_WORD_INDEX
    assert substituted_costs[SUBSTITUTED_WORD_INDEX] > reference_costs[SUBSTITUTED_WORD_INDEX] + 5


def test_align_words_reference_text(encoded_clip):
    times_s = encoded_clip.align_words(REFERENCE)
    assert np.diff(times_s.ravel()).min() >= 0
    assert times_s[SUBSTITUTED_WORD_INDEX] == pytest.approx([2.1, 2.35], abs=0.25)


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("", id="empty"),
        pytest.param("...", id="punctuation"),
        pytest.param("我们", id="chinese"),
        pytest.param("<|endoftext|> x", id="special_token"),
        pytest.param("word " * 900, id="longer_than_model_output"),
    ],
)
def test_encoded_audio_unusual_text(encoded_first_second, text):
    transcript = Transcript(text, "en")
    costs = encoded_first_second.compute_word_costs(transcript)
    times_s = encoded_first_second.align_words(transcript)
    assert np.isfinite(costs).all()
    assert len(costs) == len(times_s) + 1
    assert (times_s >= 0).all()
    assert (times_s <= 1.001).all()


@pytest.mark.parametrize("smooth", [False, True], ids=["exact", "surrogate"])
class TestCreateLoss:
    @pytest.fixture
    def compute_loss(self, recognizer, smooth):
        return recognizer.create_loss(Transcript(recognizer.format_text("Open it"), "en"), smooth=smooth)

    def test_gradient_is_ascent_direction(self, compute_loss):
        waveforms = torch.tensor(CLEAN_AUDIO[None, :SAMPLE_RATE], requires_grad=True)
        [gradient] = torch.autograd.grad(compute_loss(waveforms).nll, waveforms)
        steps = torch.tensor([[-1e-4], [1e-4]]) * gradient / gradient.norm()
        descent_nll, ascent_nll = compute_loss(waveforms.detach() + steps).nll
        assert descent_nll < ascent_nll

    def test_gradient_is_finite_with_digital_silence(self, compute_loss):
        waveforms = torch.tensor(CLEAN_AUDIO[None, :SAMPLE_RATE], requires_grad=True)
        padded_waveforms = torch.cat([waveforms, torch.zeros(1, SAMPLE_RATE)], 1)
        [gradient] = torch.autograd.grad(compute_loss(padded_waveforms).nll, waveforms)
        assert gradient.isfinite().all()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a GPU")
@pytest.mark.parametrize("name", [WHISPER_TINY, WAV2VEC2, "deepspeech:small"])
def test_recognizer_cuda_matches_cpu(name):
    cpu_recognizer = load_recognizer(name, device="cpu")
    cuda_recognizer = load_recognizer(name, device="cuda")
    [transcript] = cuda_recognizer.transcribe([CLEAN_AUDIO])
    assert [transcript] == cpu_recognizer.transcribe([CLEAN_AUDIO])

    waveform = torch.tensor(CLEAN_AUDIO, requires_grad=True)
    assert cuda_recognizer.encode_audio(waveform.detach().numpy()).compute_word_costs(transcript).max() < 1
    [gradient] = torch.autograd.grad(cuda_recognizer.create_loss(transcript)(waveform[None]).nll, waveform)
    assert gradient.any()
