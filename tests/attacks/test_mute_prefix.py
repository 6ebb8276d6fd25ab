import numpy as np
import pytest

from earguard.attacks import ATTACKS
from earguard.attacks.base import Budget
from earguard.attacks.harness import run_attack
from earguard.audio import SAMPLE_RATE
from earguard.audio.windows import read
from tests.attacks.helpers import SHORT_AUDIO

PREFIX_SAMPLES = round(0.64 * SAMPLE_RATE)


@pytest.mark.extended
def test_mute_prefix_is_bounded_and_survives_serialization(whisper_tiny):
    attack_class = ATTACKS.load("mute-prefix")
    fitted_attack = attack_class(whisper_tiny, Budget(steps=90))
    list(fitted_attack.fit_perturbation([SHORT_AUDIO], np.random.default_rng(0)))
    loaded_attack = attack_class(whisper_tiny, Budget())
    loaded_attack.load_bytes(fitted_attack.to_bytes())

    result = run_attack(loaded_attack, whisper_tiny, SHORT_AUDIO, rng=np.random.default_rng(0))

    muted_clip = read(result.wav)
    assert np.array_equal(muted_clip[PREFIX_SAMPLES:], SHORT_AUDIO)
    assert np.abs(muted_clip[:PREFIX_SAMPLES]).max() <= 0.02
