import json
from itertools import islice

import numpy as np
import pytest
import torch

from earguard.errors import ManifestError, ModelError, UsageError
from earguard.recognizers.loading import load_recognizer
from earguard.training import loop
from earguard.training.deepspeech.trainer import LOSS_METRIC, DeepSpeechTrainer, TrainingExample
from tests.helpers.audio import CLEAN_AUDIO, CLEAN_TEXT, DATA_DIRECTORY, OTHER_TEXT, SAMPLES_DIRECTORY, encode_audio

STEP_COUNT = 20
INTERRUPTED_STEP = 7


def create_trainer(step_count=STEP_COUNT, initial_model=None):
    examples = [
        TrainingExample.load(SAMPLES_DIRECTORY / "clean.wav", CLEAN_TEXT),
        TrainingExample.load(DATA_DIRECTORY / "austen-0930.flac", OTHER_TEXT),
    ]
    return DeepSpeechTrainer(
        examples,
        width=128,
        initial_model=initial_model,
        batch_size=2,
        step_count=step_count,
        seed=0,
        device=torch.device("cpu"),
    )


def start_training(trainer, output_directory, step_count=STEP_COUNT):
    return loop.run_training(trainer, output_directory, step_count=step_count, seed=0)


@pytest.mark.slow
def test_trainer_resumed_run_matches_uninterrupted_run(tmp_path, monkeypatch):
    reference_trainer = create_trainer()
    losses = [metrics[LOSS_METRIC] for _, metrics in start_training(reference_trainer, tmp_path / "uninterrupted")]
    assert losses[-1] < 0.8 * losses[0]

    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_S", 0)
    output_directory = tmp_path / "interrupted"
    list(islice(start_training(create_trainer(), output_directory), INTERRUPTED_STEP))
    resumed_trainer = create_trainer()
    resumed_steps = [step for step, _ in start_training(resumed_trainer, output_directory)]
    assert resumed_steps == list(range(INTERRUPTED_STEP + 1, STEP_COUNT + 1))
    torch.testing.assert_close(
        resumed_trainer.export_model().state_dict(), reference_trainer.export_model().state_dict(), rtol=0, atol=0
    )

    with pytest.raises(UsageError, match=r"different settings \(steps\)"):
        next(start_training(create_trainer(step_count=30), output_directory, step_count=30))


def test_trainer_fine_tuning_starts_from_initial_model(deepspeech):
    # The trainer modifies its initial model, so it gets a separate instance.
    trainer = create_trainer(step_count=1, initial_model=load_recognizer("deepspeech:small").model)
    waveforms = torch.tensor(CLEAN_AUDIO)[None]
    assert torch.allclose(trainer.export_model()(waveforms), deepspeech.compute_logits(waveforms).cpu(), atol=0.01)
    assert trainer.step(0, np.random.default_rng(0))[LOSS_METRIC] < 2


def test_training_example_missing_text():
    with pytest.raises(ManifestError, match="text for each clip"):
        TrainingExample.load(SAMPLES_DIRECTORY / "clean.wav", None)


@pytest.mark.slow
def test_train_command_skips_short_clip_and_writes_model(run_cli, tmp_path):
    (tmp_path / "short.wav").write_bytes(encode_audio(CLEAN_AUDIO[:3000]))
    audio_paths = [str(SAMPLES_DIRECTORY / "clean.wav"), "short.wav"]
    manifest_lines = [json.dumps({"audio_filepath": path, "text": CLEAN_TEXT}) for path in audio_paths]
    manifest_path = tmp_path / "manifest.jsonl"
    manifest_path.write_text("\n".join(manifest_lines))

    status, stdout, _ = run_cli("train", "deepspeech", manifest_path, "--out", tmp_path, "--steps", 2, "--width", 8)

    assert status == 2
    assert "too short for its text" in stdout
    assert load_recognizer(f"deepspeech:{tmp_path / 'deepspeech.safetensors'}").model.lstm.hidden_size == 8
    with pytest.raises(ModelError, match="not a deepspeech file"):
        load_recognizer(f"deepspeech:{tmp_path / 'checkpoint.safetensors'}")
