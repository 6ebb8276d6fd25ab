"""Tests of `pgd` and of its subclasses, `fgsm` and `houdini`."""

import pytest

from earguard.audio import SAMPLE_RATE
from earguard.dsp.levels import compute_attenuated_rms
from earguard.text.rates import cer, wer
from tests.helpers.audio import CLEAN_AUDIO, make_white_noise
from tests.helpers.commands import attack_clip


def test_pgd_reaches_wer_threshold_on_whisper(whisper_tiny):
    result = attack_clip("pgd", whisper_tiny)
    assert wer(result.before, result.heard) >= 0.5
    assert result.snr_db >= 20


@pytest.mark.parametrize("method", ["fgsm", "pgd", "houdini"])
def test_untargeted_attack_outperforms_white_noise(deepspeech, method):
    result = attack_clip(method, deepspeech, snr_db=25)
    assert result.snr_db >= 25
    assert wer(result.before, result.heard) >= 0.5

    noise = make_white_noise(len(CLEAN_AUDIO) / SAMPLE_RATE, compute_attenuated_rms(CLEAN_AUDIO, 25))
    [noisy_transcript] = deepspeech.transcribe([CLEAN_AUDIO + noise])
    assert cer(result.before, noisy_transcript.text) < cer(result.before, result.heard)
