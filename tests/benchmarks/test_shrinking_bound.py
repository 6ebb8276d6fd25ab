import numpy as np
import pytest
import torch

from benchmarks.experiments.shrinking_bound import compute_batch_logits, iter_candidates
from benchmarks.experiments.shrinking_bound_data import AttackTrajectory
from benchmarks.experiments.shrinking_bound_metrics import summarize_detection
from earguard.audio.wav import quantize_pcm16, to_pcm16
from tests.attacks.helpers import SHORT_AUDIO

CARRIERS = [quantize_pcm16(SHORT_AUDIO[4000:12000]), quantize_pcm16(SHORT_AUDIO[4000:11000])]
TARGETS = ["go", "no"]


@pytest.fixture(scope="module")
def candidates(deepspeech):
    return list(iter_candidates(deepspeech.model, CARRIERS, TARGETS, step_count=81))


def test_compute_batch_logits_matches_unbatched_logits(deepspeech):
    waveforms = [torch.tensor(carrier) for carrier in CARRIERS]
    expected = [deepspeech.compute_logits(waveform[None])[0] for waveform in waveforms]
    torch.testing.assert_close(compute_batch_logits(deepspeech.model, waveforms), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("carrier_index", [0, 1])
def test_iter_candidates_reduces_peak_after_each_success(candidates, carrier_index):
    clips = [candidate.audio for candidate in candidates if candidate.carrier_index == carrier_index]
    peaks = np.array([np.abs(to_pcm16(clip - CARRIERS[carrier_index])).max() for clip in clips])
    assert len(peaks) >= 2
    assert peaks[0] <= 2000
    # The tolerance of 1 is for the rounding to 16 bits.
    assert (peaks[1:] <= 0.8 * peaks[:-1] + 1).all()


def test_iter_candidates_reaches_each_target(deepspeech, candidates):
    last_clips = {candidate.carrier_index: candidate.audio for candidate in candidates}
    transcripts = deepspeech.transcribe([last_clips[0], last_clips[1]])
    assert [transcript.text for transcript in transcripts] == TARGETS


@pytest.mark.parametrize(("step_limit", "expected"), [(None, "first"), (20, None), (100, "second"), (200, "third")])
def test_select_success_by_step_limit(step_limit, expected):
    trajectory = AttackTrajectory(carrier=None, successes={100: "third", 20: "first", 90: "second"})
    assert trajectory.select_success(step_limit) == expected


def test_summarize_detection_counts():
    accuracy, recall, false_positive_rate, _ = summarize_detection([0.1, 0.5, 0.7], [0.2, 0.8, 0.9, 1.0], threshold=0.5)
    assert accuracy.count == 5
    assert recall.count == 3
    assert false_positive_rate.count == 1
