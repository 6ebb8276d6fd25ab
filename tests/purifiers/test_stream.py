from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earguard import purify
from earguard.audio import SAMPLE_RATE
from earguard.dsp.levels import compute_rms
from earguard.dsp.quality_metrics import compute_stoi
from earguard.errors import ModelError
from earguard.purifiers.stream import purify_stream
from tests.helpers.audio import CLEAN_AUDIO, LONG_CLIPS, make_silence, make_white_noise


def create_block_rng(block):
    return np.random.default_rng(block[:1].view(np.uint32))


def run_stream(purify_function, chunks):
    blocks = purify_stream(SimpleNamespace(purify=purify_function), chunks, create_block_rng)
    return np.concatenate([make_silence(0), *blocks])


@given(st.lists(st.integers(0, 16 * SAMPLE_RATE), max_size=5))
def test_purify_stream_with_identity_purifier_returns_input(chunk_lengths):
    chunks = [np.resize(CLEAN_AUDIO, length) for length in chunk_lengths]
    expected = np.concatenate([make_silence(0), *chunks])
    actual = run_stream(lambda clip, rng: clip, chunks)
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max(initial=0) < 1e-5


def test_purify_stream_keeps_level_in_crossfade_of_uncorrelated_blocks():
    purified = run_stream(lambda clip, rng: 0.1 * rng.standard_normal(len(clip)), [make_white_noise(200)])
    block_starts = range(5 * SAMPLE_RATE, 185 * SAMPLE_RATE, 5 * SAMPLE_RATE)
    crossfade_centers = [purified[start + 300 : start + 500] for start in block_starts]
    assert compute_rms(np.concatenate(crossfade_centers)) == pytest.approx(0.1, rel=0.05)


@pytest.mark.parametrize(
    ("purify_function", "message"),
    [
        pytest.param(lambda clip, rng: clip[1:], "returned shape", id="wrong_length"),
        pytest.param(lambda clip, rng: np.full_like(clip, np.nan), "non-finite", id="nan"),
    ],
)
def test_purify_stream_rejects_invalid_output(purify_function, message):
    with pytest.raises(ModelError, match=message):
        run_stream(purify_function, [CLEAN_AUDIO])


@pytest.mark.slow
def test_purify_tracks_level_of_quiet_speaker_in_long_recording():
    loud = np.concatenate(LONG_CLIPS)
    quiet = 0.05 * loud
    purified_recording = purify(np.concatenate([loud, quiet, quiet]), "noise", sample_rate=SAMPLE_RATE)
    expected_stoi = compute_stoi(quiet, purify(quiet, "noise", sample_rate=SAMPLE_RATE))
    assert compute_stoi(quiet, purified_recording[-len(quiet) :]) == pytest.approx(expected_stoi, abs=0.01)
