import pytest

from tests.attacks.helpers import SHORT_AUDIO, SHORT_TARGET
from tests.helpers.commands import attack_clip


@pytest.fixture(scope="session")
def cw_result(deepspeech):
    """Return the baseline that the two-stage and over-the-air attacks must improve on."""
    return attack_clip("cw", deepspeech, SHORT_AUDIO, snr_db=15, steps=200, target=SHORT_TARGET)
