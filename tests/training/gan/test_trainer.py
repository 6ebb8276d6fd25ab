import json
from itertools import islice

import numpy as np
import pytest
import torch

from earguard import purify
from earguard.audio import SAMPLE_RATE
from earguard.audio.wav import to_pcm16
from earguard.detectors.spec import DefenseSpec, create_purifier
from earguard.dsp.levels import compute_rms
from earguard.dsp.quality_metrics import compute_stoi
from earguard.purifiers.base import apply_purifier_with_gradient
from earguard.purifiers.gan.model import Gan
from earguard.purifiers.gan.purifier import BUILTIN_WEIGHTS_DIRECTORY
from earguard.training.gan.mode_collapse import ModeCollapseMonitor
from earguard.training.gan.recognizer_loss import RecognizerLoss
from earguard.training.gan.trainer import GanTrainer, GanTrainingConfig, train_gan
from tests.helpers.audio import CLEAN_AUDIO, LONG_CLIPS, QUICK_BENCH_DIRECTORY, make_silence
from tests.helpers.gan import DRY_IMPULSE_RESPONSE, compute_relative_error

pytestmark = pytest.mark.slow

MANIFEST_PATH = QUICK_BENCH_DIRECTORY / "dev-read.jsonl"


@pytest.fixture(autouse=True)
def _reduce_probe_count(monkeypatch):
    monkeypatch.setattr("earguard.training.gan.trainer.PROBE_PATCH_COUNT", 64)


def create_trainer(clips, batch_size, step_count, **options):
    config = GanTrainingConfig(batch_size, step_count, seed=0, **options)
    pcm_clips = [to_pcm16(clip) for clip in clips]
    return GanTrainer("rsd-gan", pcm_clips, config, [DRY_IMPULSE_RESPONSE], torch.device("cpu"))


@pytest.mark.parametrize(
    ("name", "flags", "expected_backward_passes"),
    [
        pytest.param("a-gan", (), 2, id="a-gan"),
        pytest.param("ccd-gan", (), 2, id="ccd-gan"),
        pytest.param("cd-gan", (), 2, id="cd-gan"),
        pytest.param("sd-gan", (), 9, id="sd-gan"),
        pytest.param("rsd-gan", ("--without", "rooms", "--paper"), 3, id="rsd-gan"),
    ],
)
def test_train_gan_command_writes_usable_weights(name, flags, expected_backward_passes, run_cli, tmp_path):
    options = ("--with", name, "--steps", 3, "--batch", 2, *flags)
    status, _, _ = run_cli("train", "gan", MANIFEST_PATH, *options, "--out", tmp_path)
    assert status == 0

    summary = json.loads((tmp_path / "measures.json").read_text())
    assert summary["steps"] == 3
    assert summary["collapsed"] is False
    assert summary["gradient_computations"] == expected_backward_passes

    for clip in (CLEAN_AUDIO[:SAMPLE_RATE], CLEAN_AUDIO[9000:9001], make_silence(0.1)):
        purified = purify(clip, f"{name}:{tmp_path}", sample_rate=SAMPLE_RATE)
        assert len(purified) == len(clip)
        assert compute_rms(purified) == pytest.approx(compute_rms(clip), rel=0.05)

    purifier = create_purifier(DefenseSpec.parse(f"{name}:{tmp_path},search=2"), None)
    waveform = torch.tensor(CLEAN_AUDIO[:SAMPLE_RATE], requires_grad=True)
    purified = apply_purifier_with_gradient(purifier, waveform, np.random.default_rng(0))
    [gradient] = torch.autograd.grad(purified.square().sum(), waveform)
    assert gradient.isfinite().all()
    assert gradient.any()


@pytest.mark.extended
def test_train_gan_reduces_held_out_error(tmp_path):
    trainer = create_trainer(LONG_CLIPS, batch_size=2, step_count=150)
    initial_error = compute_relative_error(trainer.gan)
    list(train_gan(trainer, tmp_path))
    assert compute_relative_error(trainer.gan) < 0.95 * min(initial_error, 1)
    assert compute_stoi(CLEAN_AUDIO, purify(CLEAN_AUDIO, f"rsd-gan:{tmp_path}", sample_rate=SAMPLE_RATE)) > 0.85


def test_train_gan_resumes_to_identical_weights(tmp_path, monkeypatch, deepspeech):
    monkeypatch.setattr("earguard.training.loop.CHECKPOINT_INTERVAL_S", 0)
    interrupted, resumed, uninterrupted = (
        create_trainer(
            [CLEAN_AUDIO[:SAMPLE_RATE]], batch_size=1, step_count=4, recognizers=[deepspeech], attack_step_count=1
        )
        for _ in range(3)
    )

    list(islice(train_gan(interrupted, tmp_path / "resumed"), 2))
    resumed_steps = [step_number for step_number, _ in train_gan(resumed, tmp_path / "resumed")]
    list(train_gan(uninterrupted, tmp_path / "uninterrupted"))

    assert resumed_steps == [3, 4]
    torch.testing.assert_close(resumed.gan.state_dict(), uninterrupted.gan.state_dict(), rtol=0, atol=0)


def load_builtin_gan():
    return Gan.load(BUILTIN_WEIGHTS_DIRECTORY / "rsd-gan", "rsd-gan").requires_grad_()


def compute_recognizer_gradient(gan, recognizer, attack_step_count):
    loss = RecognizerLoss(gan, [recognizer], [to_pcm16(CLEAN_AUDIO[: 2 * SAMPLE_RATE])], attack_step_count)
    return loss.compute_gradient(np.random.default_rng(0))


def test_recognizer_loss_attack_raises_nll(deepspeech):
    result = compute_recognizer_gradient(load_builtin_gan(), deepspeech, attack_step_count=1)
    assert result.attacked_nll > 2 * result.benign_nll


def test_recognizer_loss_gives_descent_direction(deepspeech):
    gan = load_builtin_gan()
    before = compute_recognizer_gradient(gan, deepspeech, attack_step_count=0)
    with torch.no_grad():
        for parameter, gradient in zip(gan.parameters(), before.gradients, strict=True):
            parameter -= 0.002 * gradient
    assert compute_recognizer_gradient(gan, deepspeech, attack_step_count=0).benign_nll < before.benign_nll


def test_train_gan_command_fine_tunes_builtin_weights(run_cli, tmp_path):
    options = ("--start", "builtin", "--asr", "deepspeech:small", "--attack-steps", 1, "--without", "rooms")
    status, _, _ = run_cli("train", "gan", MANIFEST_PATH, *options, "--steps", 1, "--batch", 1, "--out", tmp_path)
    assert status == 0
    initial, trained = (
        torch.nn.utils.parameters_to_vector(Gan.load(directory, "rsd-gan").parameters())
        for directory in (BUILTIN_WEIGHTS_DIRECTORY / "rsd-gan", tmp_path)
    )
    assert 0 < (trained - initial).abs().max() < 0.01


def test_train_gan_command_fine_tunes_non_residual_weights(run_cli, tmp_path):
    """`--paper` writes such weights."""
    initial_gan = Gan("rsd-gan", channel_count=4, is_residual=False)
    initial_gan.save(tmp_path / "initial")
    options = ("--start", tmp_path / "initial", "--without", "rooms", "--steps", 1, "--batch", 1)
    status, _, _ = run_cli("train", "gan", MANIFEST_PATH, *options, "--out", tmp_path / "trained")
    assert status == 0
    trained_gan = Gan.load(tmp_path / "trained", "rsd-gan")
    initial, trained = (torch.nn.utils.parameters_to_vector(gan.parameters()) for gan in (initial_gan, trained_gan))
    assert 0 < (trained - initial).abs().max() < 0.01


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [(("--paper", "--start", "builtin"), "--paper cannot be combined"), (("--start", "missing"), "gan.safetensors")],
)
def test_train_gan_command_rejects_invalid_start(run_cli, tmp_path, options, expected_message):
    status, _, stderr = run_cli("train", "gan", MANIFEST_PATH, *options, "--out", tmp_path)
    assert status == 2
    assert expected_message in stderr


def test_gan_trainer_uses_stored_checkpoint_names():
    trainer = create_trainer([CLEAN_AUDIO], batch_size=1, step_count=4)
    stored_keys = [key for key, value in trainer.settings.items() if value is not None]
    assert stored_keys == ["name", "clips", "batch", "steps", "seed", "paper", "regulariser", "rooms"]
    assert list(trainer.components) == ["gan", "critics", "modes", "gan's adam", "critics' adam"]
    assert list(trainer.collapse_monitor.state_dict()) == ["centres", "latest", "most", "poor_checks"]
    assert trainer.critics.state_dict().keys() >= {
        "multipliers",
        "backward_passes",
        "networks.0.classes",
        "networks.0.first.weight",
        "networks.0.rest.1.second.bias",
    }


def test_train_gan_command_saves_no_weights_after_collapse(run_cli, tmp_path, monkeypatch):
    monkeypatch.setattr(ModeCollapseMonitor, "has_collapsed", True)
    status, _, stderr = run_cli("train", "gan", MANIFEST_PATH, "--with", "a-gan", "--out", tmp_path)
    assert status == 2
    assert "collapsed by step 1" in stderr
    assert json.loads((tmp_path / "measures.json").read_text())["collapsed"] is True
    assert not (tmp_path / "gan.safetensors").exists()
