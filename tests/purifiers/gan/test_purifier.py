import pytest
from safetensors.torch import load_file

from earguard import purify
from earguard.audio import SAMPLE_RATE
from earguard.audio.windows import read
from earguard.dsp.quality_metrics import compute_stoi, measure_quality
from earguard.errors import ModelError
from earguard.purifiers.gan import GAN_CONFIGS, WEIGHTS_FILENAME
from earguard.purifiers.gan.model import Gan
from earguard.purifiers.gan.purifier import BUILTIN_WEIGHTS_DIRECTORY
from tests.helpers.audio import CLEAN_AUDIO, DATA_DIRECTORY, SAMPLES_DIRECTORY
from tests.helpers.gan import compute_relative_error


def measure_purified_snr_db(clip, method):
    return measure_quality(clip, purify(clip, method, sample_rate=SAMPLE_RATE, seed=0))["snr_db"]


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(GAN_CONFIGS.keys() - {"a-gan"}))
def test_builtin_weights_reduce_perturbation(name):
    assert compute_relative_error(Gan.load(BUILTIN_WEIGHTS_DIRECTORY / name, name)) < 0.75


@pytest.mark.slow
def test_rsd_gan_lowers_floor_for_benign_clip():
    benign_snr_db = measure_purified_snr_db(CLEAN_AUDIO, "rsd-gan")
    assert benign_snr_db > 2 + measure_purified_snr_db(read(SAMPLES_DIRECTORY / "attacked.wav"), "rsd-gan")
    assert benign_snr_db > 2 + measure_purified_snr_db(CLEAN_AUDIO, "rsd-gan:floor_db=22")


@pytest.mark.slow
def test_rsd_gan_loads_format_1_weights():
    purified = purify(CLEAN_AUDIO, f"rsd-gan:{DATA_DIRECTORY / 'gan-format-1'}", sample_rate=SAMPLE_RATE, seed=0)
    assert compute_stoi(CLEAN_AUDIO, purified) > 0.9


def test_rsd_gan_rejects_directory_without_weights(tmp_path):
    with pytest.raises(ModelError, match="cannot read"):
        purify(CLEAN_AUDIO, f"rsd-gan:{tmp_path}", sample_rate=SAMPLE_RATE)


def test_gan_load_rejects_weights_of_other_gan():
    with pytest.raises(ModelError, match="weights of rsd-gan"):
        Gan.load(BUILTIN_WEIGHTS_DIRECTORY / "rsd-gan", "sd-gan")


def test_gan_save_uses_stored_state_keys(tmp_path):
    weights_directory = BUILTIN_WEIGHTS_DIRECTORY / "cd-gan"
    Gan.load(weights_directory, "cd-gan").save(tmp_path)
    assert load_file(tmp_path / WEIGHTS_FILENAME).keys() == load_file(weights_directory / WEIGHTS_FILENAME).keys()
