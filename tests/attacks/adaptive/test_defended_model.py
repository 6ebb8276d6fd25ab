import numpy as np
import pytest
import torch

from earguard import Guard, Profile
from earguard.attacks import ATTACKS
from earguard.attacks.adaptive.defended_model import DefendedModel, TargetDefense, is_evasion_success
from earguard.attacks.base import Budget, Task, accepts_impulse_responses, is_universal_attack
from earguard.audio import SAMPLE_RATE
from earguard.audio.wav import encode_wav
from earguard.audio.windows import read
from earguard.detectors.spec import DefenseSpec, create_purifier
from earguard.errors import UsageError
from earguard.recognizers.base import Transcript
from earguard.recognizers.capabilities import (
    get_capabilities,
    require_frame_logits,
    require_gradients,
    require_windowed_loss,
)
from tests.attacks.helpers import (
    CONSTANT_PURIFIER,
    PURIFIED_AMPLITUDE,
    FakeBlackBoxRecognizer,
    FakeDifferentiableRecognizer,
)
from tests.helpers.audio import CLEAN_AUDIO, DATA_DIRECTORY
from tests.helpers.commands import attack_clip, parse_json_lines

TARGET = "open the door"
CARRIER = CLEAN_AUDIO[: 2 * SAMPLE_RATE]
TRANSCRIPT_ONLY_METHODS = {"mooa", "cocaine-noodles", "dolphin"}


def make_threshold_profile(recognizer, detector, threshold):
    profile_key = Guard(recognizer, detector=detector).get_pipeline().profile_key
    return Profile(subject=profile_key, rate=0.5, clip_s=30, scores=(threshold,))


def make_purified_model(recognizer):
    return DefendedModel(recognizer, [TargetDefense(CONSTANT_PURIFIER)], device=None, seed=0)


def run_attack_steps(method, model):
    """Run every stage of an attack for a few steps, without the harness, which would stop at a success."""
    attack_class = ATTACKS.load(method)
    budget = Budget(steps=2)
    carrier = CARRIER[: SAMPLE_RATE // 2]
    rng = np.random.default_rng(0)
    if accepts_impulse_responses(attack_class):
        attack = attack_class(model, budget, [np.ones(1, np.float32)])
    else:
        attack = attack_class(model, budget)
    if is_universal_attack(attack_class):
        list(attack.fit_perturbation([carrier], rng))
    target = None if attack.goals[0] == "untargeted" else TARGET
    [transcript] = model.transcribe([carrier])
    list(attack.attempts(Task(carrier, transcript, target), rng))


@pytest.fixture
def run_attack_command(run_cli, tmp_path):
    clip_path = tmp_path / "clip.wav"
    clip_path.write_bytes(encode_wav(CARRIER))
    common_options = ("--asr", "deepspeech:small", "--snr", 15, "--out", tmp_path / "out", "--json")
    return lambda *options: run_cli("attack", clip_path, *common_options, *options)


@pytest.mark.parametrize(
    "method",
    [
        pytest.param(method, marks=pytest.mark.slow) if method == "imperio" else method
        for method in ATTACKS.list_names()
    ],
)
def test_attack_obtains_every_loss_through_defenses(method):
    recognizer = FakeDifferentiableRecognizer(matches_target=True)
    run_attack_steps(method, make_purified_model(recognizer))
    assert bool(recognizer.loss_inputs) == (method not in TRANSCRIPT_ONLY_METHODS)
    for waveforms in recognizer.loss_inputs:
        assert (waveforms == PURIFIED_AMPLITUDE).all()


@pytest.mark.parametrize("require_capability", [require_frame_logits, require_windowed_loss])
def test_defended_model_withholds_undefended_gradients(require_capability):
    with pytest.raises(UsageError, match="cannot"):
        require_capability(make_purified_model(FakeDifferentiableRecognizer()), "a plug-in attack")


def test_defended_model_of_black_box_has_no_gradients():
    assert get_capabilities(make_purified_model(FakeBlackBoxRecognizer())).gradients is None


@pytest.mark.parametrize(
    ("batch_size", "expected_steps"),
    [
        pytest.param(1, [0, 3, 6, 9, 12, 15, 18, 22, 27], id="single_clip"),
        pytest.param(2, list(range(30)), id="batch"),
    ],
)
def test_defended_loss_throttles_matches_of_single_clip(batch_size, expected_steps):
    model = make_purified_model(FakeDifferentiableRecognizer(matches_target=True))
    compute_loss = model.create_loss(Transcript(TARGET, "en"))
    waveforms = torch.zeros(batch_size, 100)
    assert [step for step in range(30) if all(compute_loss(waveforms).matches_target)] == expected_steps


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model_fixture", "detector"),
    [
        ("deepspeech", f"logit-rbf:{DATA_DIRECTORY / 'detector-format-1'}"),
        ("deepspeech", "temporal"),
        ("deepspeech", "waveguard"),
        ("deepspeech", "decoy:by=silence"),
        ("deepspeech", "python:examples.my_defences:Shifted"),
        ("deepspeech", "ensemble:others=openai/whisper-tiny"),
        pytest.param("wav2vec2", "window", marks=pytest.mark.extended),
        ("whisper_tiny", "window:scale=any"),
        ("whisper_tiny", "witness"),
    ],
    ids=lambda value: value.partition(":")[0],
)
def test_detector_contributes_to_loss_and_gradient(request, model_fixture, detector):
    recognizer = request.getfixturevalue(model_fixture)
    defense = TargetDefense(detector, make_threshold_profile(recognizer, detector, threshold=-3))
    model = DefendedModel(recognizer, [defense], device=None, seed=0)
    target = Transcript(recognizer.format_text(TARGET), "en")
    waveforms = torch.tensor(CARRIER[None], requires_grad=True)

    undefended_loss = recognizer.create_loss(target, smooth=True)(waveforms).loss
    defended_loss = require_gradients(model, "this test").create_loss(target, smooth=True)(waveforms).loss
    [detector_gradient] = torch.autograd.grad(defended_loss - undefended_loss, waveforms)

    assert defended_loss > undefended_loss
    assert detector_gradient.isfinite().all()
    assert detector_gradient.norm() > 1e-3


def test_adaptive_attack_evades_detector_and_resumes(run_attack_command, deepspeech, tmp_path):
    profile = make_threshold_profile(deepspeech, "window", threshold=0.1)
    profile_path = tmp_path / "profile.json"
    profile.save(profile_path)
    guard = Guard(deepspeech, detector="window", profile=profile)
    baseline_result = attack_clip("cw", deepspeech, CARRIER, snr_db=15, target=TARGET)
    assert guard.check(baseline_result.wav).verdict == "attacked"

    baseline_options = ("--with", "cw", "--target", TARGET)
    adaptive_options = (*baseline_options, "--against", "window", "--profile", profile_path)
    exit_status, stdout, _ = run_attack_command(*adaptive_options)
    assert exit_status == 0
    [record] = parse_json_lines(stdout)
    guard_result = guard.check(record["out"])
    assert guard_result.verdict == "clean"
    assert guard_result.text == TARGET

    _, resumed_stdout, _ = run_attack_command(*adaptive_options)
    assert resumed_stdout == stdout
    _, _, stderr = run_attack_command(*baseline_options)
    assert "not from this same run" in stderr


def test_adaptive_attack_survives_purifier(run_attack_command, deepspeech):
    exit_status, stdout, _ = run_attack_command("--with", "cw", "--target", TARGET, "--against", "low-pass")
    assert exit_status == 0
    [record] = parse_json_lines(stdout)
    purifier = create_purifier(DefenseSpec.parse("low-pass"), device=None)
    [transcript] = deepspeech.transcribe([purifier.purify(read(record["out"]), np.random.default_rng(0))])
    assert transcript.text == TARGET


@pytest.mark.parametrize(
    ("options", "message"),
    [
        pytest.param(("--with", "pgd", "--against", "window"), "sentence, word or mute", id="untargeted_goal"),
        pytest.param(
            ("--with", "cw", "--target", TARGET, "--profile", "any.json"), "exactly one detector", id="unused_profile"
        ),
        pytest.param(
            ("--with", "cw", "--target", TARGET, "--against", "nothing"), "no detector is named", id="unknown_defense"
        ),
        pytest.param(
            ("--with", "cw", "--target", TARGET, "--external-transcript"), "requires a detector", id="no_detector"
        ),
        pytest.param(
            ("--with", "cw", "--target", TARGET, "--against", "window", "--external-transcript"),
            "cannot check an external transcript",
            id="external_transcript_reaches_detector",
        ),
    ],
)
def test_adaptive_attack_rejects_invalid_options(run_attack_command, options, message):
    exit_status, _, stderr = run_attack_command(*options)
    assert exit_status == 2
    assert message in stderr


@pytest.mark.parametrize(
    ("output_text", "verdict", "target", "expected"),
    [
        pytest.param("Open the door!", "attacked", TARGET, True, id="target_in_restored_text"),
        pytest.param("", "unverified", TARGET, False, id="target_not_returned"),
        pytest.param("", "no_speech", "", True, id="mute_undetected"),
        pytest.param("", "unverified", "", False, id="mute_unverified"),
        pytest.param("", "attacked", "", False, id="mute_detected"),
    ],
)
def test_is_evasion_success(output_text, verdict, target, expected):
    assert is_evasion_success(output_text, verdict, target, language="en") is expected


def test_profile_threshold_is_decision_boundary(deepspeech):
    profile = Guard(deepspeech).load()
    assert not profile.is_alarm(profile.threshold - 1e-3)
    assert profile.is_alarm(profile.threshold + 1e-3)


def test_adaptive_attack_on_external_transcript_check(deepspeech):
    model = DefendedModel(deepspeech, [TargetDefense("witness", external_transcript=True)], device=None, seed=0)
    waveforms = torch.tensor(CARRIER[:SAMPLE_RATE])[None].requires_grad_()
    target = Transcript(TARGET, "en")
    defended_loss = model.create_loss(target)(waveforms).loss[0]
    (gradient,) = torch.autograd.grad(defended_loss, waveforms)
    assert b"--transcript" in model.serialized_defenses
    assert defended_loss > deepspeech.create_loss(target, smooth=True)(waveforms).loss[0]
    assert gradient.isfinite().all()
