from dataclasses import replace

import pytest

from earguard.detectors.witness.config import DEFAULT_CONFIG
from earguard.detectors.witness.transforms import load_denoiser
from earguard.recognizers.fingerprint import compute_file_fingerprint
from earguard.verifier import DEFAULT_WEIGHTS_PATH


def test_default_config_unchanged_within_version():
    """A change that affects calibration scores needs a new `DEFAULT_VERSION`, a migration and refitted profiles."""
    assert DEFAULT_CONFIG.version == "4"
    assert DEFAULT_CONFIG.compute_digest() == "5d4a2ff8be80"


@pytest.mark.slow
def test_denoiser_unchanged_within_version():
    assert load_denoiser(None).version == "2-3504496f7413fb9b"


def test_verifier_unchanged_within_version():
    assert compute_file_fingerprint([DEFAULT_WEIGHTS_PATH]) == "227feda289c1c5b1"


def test_version_of_custom_config():
    versions = {replace(DEFAULT_CONFIG, spectral_floor_db=floor_db).version for floor_db in (10, 14, 20)}
    assert len(versions) == 3
    assert DEFAULT_CONFIG.version in versions
