import numpy as np
import pytest
import torch

from earguard.errors import LimitError, ModelError
from earguard.recognizers.kaldi.acoustic_model import AcousticModel
from earguard.recognizers.kaldi.loss import DifferentiableModel
from tests.helpers.kaldi import PDF_COUNT


@pytest.fixture
def model(model_directory):
    return AcousticModel(model_directory)


@pytest.fixture
def waveforms():
    noise = torch.from_numpy(np.random.default_rng(0).standard_normal((2, 16_000), np.float32))
    return noise * torch.linspace(0.001, 0.1, 16_000)


def test_compute_scores_independent_of_batch(model, waveforms):
    scores = model.compute_scores(waveforms, model.create_mfcc())
    assert scores.shape == (2, 33, PDF_COUNT)
    torch.testing.assert_close(scores[1:], model.compute_scores(waveforms[1:], model.create_mfcc()), atol=1e-4, rtol=0)


def test_compute_scores_gradient_equals_finite_difference(model, waveforms, monkeypatch):
    # Posterior pruning makes the scores discontinuous.
    monkeypatch.setattr("earguard.recognizers.kaldi.ivector._SELECTED_GAUSSIAN_COUNT", 100)
    monkeypatch.setattr("earguard.recognizers.kaldi.ivector._MIN_POSTERIOR", 0)

    def compute_total(gain):
        return model.compute_scores(gain * waveforms, model.create_mfcc()).double().sum()

    gain = torch.tensor(1.0, requires_grad=True)
    [gradient] = torch.autograd.grad(compute_total(gain), gain)
    assert gradient.item() == pytest.approx((compute_total(1.01) - compute_total(0.99)).item() / 0.02, rel=0.05)


def test_compute_scores_silence_affects_only_later_chunks(model, waveforms):
    speech_scores = model.compute_scores(waveforms, model.create_mfcc())
    silence_scores = model.compute_scores(waveforms, model.create_mfcc(), torch.ones(2, 33, dtype=torch.bool))
    assert torch.equal(speech_scores[:, :8], silence_scores[:, :8])
    assert (speech_scores[:, -1] - silence_scores[:, -1]).abs().max() > 0.01


@pytest.mark.parametrize("sample_count", [400, 3200, 16_000])
def test_compute_scores_digital_silence_has_finite_gradient(model, sample_count):
    waveform = torch.zeros(1, sample_count, requires_grad=True)
    [gradient] = torch.autograd.grad(model.compute_scores(waveform, model.create_mfcc()).sum(), waveform)
    assert gradient.isfinite().all()


def test_compute_scores_clip_shorter_than_scaled_window(model):
    with pytest.raises(LimitError, match="at least 800 samples, got 799"):
        model.compute_scores(torch.zeros(1, 799), model.create_mfcc(2))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("conf/mfcc.conf", b"--sample-frequency=8000", "sample_frequency='8000'"),
        ("conf/mfcc.conf", b"--htk-compat=true", "htk_compat='true'"),
        ("conf/mfcc.conf", b"--num-ceps=many", "num_ceps .* got 'many'"),
        ("conf/pitch.conf", b"", "pitch.conf"),
        ("ivector/online_cmvn.conf", b"--norm-vars=true", "norm_vars"),
        ("ivector/final.ie", b"", "final.ie"),
        ("ivector/final.mat", b"\0BFM \4\xff\xff\xff\x7f\4\xff\xff\xff\x7f", "cannot read .* bytes"),
        ("am/final.mdl", b"<TransitionModel>", "binary format"),
        ("graph/HCLG.fst", b"not a graph", "not an OpenFst file"),
    ],
)
def test_load_unsupported_or_corrupt_file(model_directory, name, content, message):
    (model_directory / name).write_bytes(content)
    with pytest.raises(ModelError, match=message):
        DifferentiableModel(model_directory)
