import pytest
import torch

from benchmarks.experiments.verifier_attack import compute_margins, minimize_margins
from earguard.audio import SAMPLE_RATE
from earguard.errors import ModelError
from earguard.text.rates import wer
from earguard.verifier.batching import stack_clips
from earguard.verifier.features import select_padded_duration_s
from earguard.verifier.model import Verifier
from earguard.verifier.network import run_encoder
from tests.helpers.audio import CLEAN_AUDIO, LONG_CLIPS

pytestmark = pytest.mark.slow

CPU = torch.device("cpu")
TEXT = "He was not an ill-disposed young man."
EDITED_TEXT = "He was an ill-disposed young man."


@pytest.fixture(scope="module")
def verifier():
    return Verifier.load(CPU)


def stack_clip(audio):
    return stack_clips([audio], select_padded_duration_s(len(audio)) * SAMPLE_RATE, CPU)


def test_shipped_weights_transcribe_real_speech(verifier):
    expected = "Had he married a more amiable woman, he might have been made still more respectable than he was."
    tokens = verifier.whisper.decode_greedy(verifier.encode(*stack_clip(LONG_CLIPS[2])), [None])
    assert verifier.whisper.get_languages(tokens) == ["en"]
    assert wer(expected, verifier.whisper.decode_tokens(tokens)[0]) == 0


def test_shipped_weights_keep_margin_under_short_attack(verifier):
    true_tokens = verifier.whisper.tokenize_texts([TEXT], ["en"])
    target_tokens = verifier.whisper.tokenize_texts([EDITED_TEXT], ["en"])
    arguments = (verifier, *stack_clip(CLEAN_AUDIO), true_tokens, target_tokens)
    clean_margin = compute_margins(*arguments)[0].item()
    attacked_margin = minimize_margins(*arguments, snrs_db=[35], step_count=2).item()
    assert 2 < attacked_margin < clean_margin


def test_text_nll_is_independent_of_token_padding(verifier):
    whisper = verifier.whisper
    states = verifier.encode(*stack_clip(CLEAN_AUDIO))
    padded_nll = whisper.compute_text_nll(states.expand(2, -1, -1), whisper.tokenize_texts(["He", TEXT], ["en", "en"]))
    unpadded_nll = whisper.compute_text_nll(states, whisper.tokenize_texts(["He"], ["en"]))
    assert padded_nll[0].item() == pytest.approx(unpadded_nll.item(), abs=1e-3)


def test_tokenize_treats_special_tokens_as_text(verifier):
    text = "yes<|endoftext|> no"
    assert verifier.whisper.decode_tokens(verifier.whisper.tokenize_texts([text], ["de"])) == [text]


def test_forward_passes_match_transformers(verifier):
    whisper = verifier.whisper
    features = torch.randn(1, 80, 3000, generator=torch.Generator().manual_seed(0))
    states = run_encoder(whisper.encoder, features)
    torch.testing.assert_close(states, whisper.encoder(features).last_hidden_state, rtol=1e-3, atol=1e-2)
    tokens = whisper.tokenize_texts([TEXT], ["en"])
    expected = whisper.decoder(tokens[:, :-1], encoder_hidden_states=states).last_hidden_state
    torch.testing.assert_close(whisper.compute_decoder_states(states, tokens), expected, rtol=1e-3, atol=1e-2)


def test_verifier_rejects_weights_of_other_architecture(verifier):
    with pytest.raises(ModelError, match="do not match the encoder"):
        Verifier(verifier.whisper, {"conv1.bias": torch.zeros(3)})
