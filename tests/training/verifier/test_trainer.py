from dataclasses import replace

import pytest
import torch
from transformers import WhisperForConditionalGeneration, WhisperTokenizer

from earguard.audio.wav import to_pcm16
from earguard.backends.checkpoint import fetch_checkpoint
from earguard.backends.pytorch.loading import load_component, load_model
from earguard.errors import UsageError
from earguard.training import loop
from earguard.training.checkpoint import save_checkpoint
from earguard.training.verifier.attack import MelAttack
from earguard.training.verifier.labels import Labeler, list_critical_token_ids
from earguard.training.verifier.sampling import CropBatch, SpeechSource
from earguard.training.verifier.trainer import VerifierTrainer, VerifierTrainingConfig
from earguard.verifier.batching import stack_clips
from earguard.verifier.features import compute_mel_power, normalize_level
from earguard.verifier.model import BaseWhisper, Verifier, get_encoder_weights
from earguard.verifier.network import run_encoder
from tests.helpers.audio import CLEAN_AUDIO, WHISPER_TINY

pytestmark = pytest.mark.slow

CPU = torch.device("cpu")
CONFIG = VerifierTrainingConfig(
    step_count=3, seed=0, batch_duration_s=2, attack_step_count=1, learning_rate=1e-4, replay_count=2, slot_count=1
)


@pytest.fixture(scope="module")
def teacher():
    model = load_model(WhisperForConditionalGeneration, fetch_checkpoint(WHISPER_TINY), CPU)
    return BaseWhisper(model, load_component(WhisperTokenizer, fetch_checkpoint(WHISPER_TINY)))


def create_trainer(teacher, audio=CLEAN_AUDIO, config=CONFIG):
    sources = [SpeechSource([to_pcm16(audio)], 1, "en")]
    return VerifierTrainer(teacher, get_encoder_weights(teacher.encoder), sources, [], config)


def start_training(trainer, output_directory):
    return loop.run_training(trainer, output_directory, step_count=CONFIG.step_count, seed=CONFIG.seed)


def test_resume_between_replays_is_exact(teacher, tmp_path):
    uninterrupted = create_trainer(teacher)
    steps = start_training(uninterrupted, tmp_path / "uninterrupted")
    next(steps)
    settings = {**uninterrupted.settings, "steps": CONFIG.step_count}
    save_checkpoint(tmp_path / loop.CHECKPOINT_FILENAME, uninterrupted.components, settings, 1)
    expected_steps = list(steps)

    resumed = create_trainer(teacher)
    assert list(start_training(resumed, tmp_path)) == expected_steps
    torch.testing.assert_close(resumed.export_weights(), uninterrupted.export_weights(), rtol=0, atol=0)
    assert not torch.equal(resumed.export_weights()["conv1.weight"], teacher.encoder.conv1.weight)
    with pytest.raises(UsageError, match=r"different settings \(speech\)"):
        next(start_training(create_trainer(teacher, CLEAN_AUDIO[1:]), tmp_path))


def test_trained_layer_count_freezes_later_layers(teacher, tmp_path):
    trainer = create_trainer(teacher, config=replace(CONFIG, trained_layer_count=1))
    next(start_training(trainer, tmp_path))
    initial_weights = get_encoder_weights(teacher.encoder)
    changed_names = [
        name for name, weight in trainer.export_weights().items() if not torch.equal(weight, initial_weights[name])
    ]
    assert {"conv1.weight", "layers.0.fc1.weight"} <= set(changed_names)
    assert all(name.startswith(("conv", "layers.0.")) for name in changed_names)


def test_attack_promotes_target_within_budget(teacher):
    torch.manual_seed(0)
    waveforms, lengths = stack_clips([CLEAN_AUDIO[:30_000]], 32_000, CPU)
    labels = Labeler(teacher).label_crops(CropBatch(waveforms, lengths, ["en"]))
    attack = MelAttack(compute_mel_power(normalize_level(waveforms, lengths)), lengths, labels)
    student = Verifier(teacher, get_encoder_weights(teacher.encoder))

    def compute_target_log_probability(perturbation):
        encoder_states = run_encoder(student.encoder, attack.compute_features(perturbation))
        states = teacher.compute_decoder_states(encoder_states, labels.tokens)[0, labels.target_positions]
        return teacher.compute_logits(states).log_softmax(1)[0, labels.target_ids].item()

    perturbation = torch.zeros(attack.perturbation_shape)
    clean_log_probability = compute_target_log_probability(perturbation)
    for step_index in range(4):
        perturbation = attack.update_perturbation(student, perturbation, step_index)
    assert compute_target_log_probability(perturbation) > clean_log_probability + 1
    assert perturbation.norm() <= 1.001 * attack.radii.item()


def test_critical_tokens_are_whole_words(teacher):
    texts = {teacher.tokenizer.decode([token_id]) for token_id in list_critical_token_ids(teacher.tokenizer)}
    assert {" unlock", " nicht", " нет", " fifteen", " 50", "'t"} <= texts
    assert " deactiv" not in texts  # The first token of "deactivate".
