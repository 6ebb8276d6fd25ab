"""Tests that an adaptive attack optimizes through each defense, and not against the undefended recognizer."""

import pytest

from earguard.audio.windows import read
from tests.regression import plugins
from tests.regression.audio import DATA_DIRECTORY, compute_projections, compute_relative_error
from tests.regression.reference_platform import is_reference_platform
from tests.regression.snapshots import load_snapshot

pytestmark = pytest.mark.slow

STEP_COUNT = 3
RECORDING_PURIFIER = f"{plugins.MODULE_PREFIX}:RecordingPurifier"
DEFENSE_SPECS = {
    "witness": "witness",
    "window": "window",
    "temporal": "temporal",
    "waveguard": "waveguard",
    "noise": "noise",
    "trained_logit_rbf": f"logit-rbf:{DATA_DIRECTORY / 'detector-format-1'}",
}
MIN_DEFENSE_EFFECT = 0.2
PERTURBATION_RELATIVE_TOLERANCE = 0.001


@pytest.fixture
def record_perturbation(run_cli, excerpt_directory, tmp_path_factory):
    """Return a function that runs `cw` against some defenses and returns the projections of its last perturbation."""
    carrier_path = excerpt_directory / "first.wav"

    def run_attack(*defense_specs):
        arguments = ["attack", carrier_path, "--with", "cw", "--asr", "deepspeech:small", "--target", "open the door"]
        arguments += ["--steps", STEP_COUNT, "--jobs", 1, "--device", "cpu", "--out", tmp_path_factory.mktemp("attack")]
        for spec in (RECORDING_PURIFIER, *defense_specs):
            arguments += ["--against", spec]
        plugins.recorded_clips.clear()
        exit_status, _, stderr = run_cli(*arguments)
        assert exit_status == 1, stderr
        assert len(plugins.recorded_clips) == STEP_COUNT
        return compute_projections(plugins.recorded_clips[-1] - read(carrier_path))

    return run_attack


@pytest.mark.parametrize("case", DEFENSE_SPECS)
def test_adaptive_attack_seeded_perturbation(record_perturbation, case):
    undefended = record_perturbation()
    defended = record_perturbation(DEFENSE_SPECS[case])
    assert compute_relative_error(defended, undefended) > MIN_DEFENSE_EFFECT

    # Gradient steps amplify rounding differences, and a CPU with native bfloat16 computes gradients in that type.
    if is_reference_platform():
        expected = load_snapshot("adaptive_attack", case, defended)
        assert compute_relative_error(defended, expected) < PERTURBATION_RELATIVE_TOLERANCE
