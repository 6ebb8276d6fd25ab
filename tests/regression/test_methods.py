"""Seeded results, options and profile keys of the baseline detectors and the purifiers, and model fingerprints."""

import hashlib
import inspect
from pathlib import Path

import pytest

from earguard import Guard, calibrate, purify
from earguard.attacks import ATTACKS
from earguard.detectors import DETECTORS
from earguard.purifiers import PURIFIERS
from tests.regression import plugins
from tests.regression.audio import CLEAN_PATH, DATA_DIRECTORY, compute_projections, compute_relative_error
from tests.regression.snapshots import assert_matches_snapshot, load_snapshot

pytestmark = pytest.mark.slow

DETECTOR_NAMES = (
    "decoy distriblock distriblock-gaussian ensemble logit-linear logit-lstm logit-mlp logit-rbf syncnet "
    "temporal wav2vec-linear wav2vec-lstm waveguard window witness"
)
PURIFIER_NAMES = "a-gan ccd-gan cd-gan dompteur floor low-pass lpc mask mel mrca noise quantize rsd-gan sd-gan"
ATTACK_NAMES = (
    "cipm cocaine-noodles cw dolphin fgsm gaa houdini imperceptible imperio metamorph mooa mute-prefix pgd "
    "restoration robust staged yakura"
)
ENGINE_NAMES = "deepspeech faster-whisper kaldi lingvo openai python sphinx transformers wyoming"
BASELINE_SPECS = {
    "window": "window",
    "window_default_option": "window:scale=2",
    "window_sorted_options": "window:scale=0.5,by=wer",
    "window_random_scale": "window:scale=any",
    "decoy": "decoy",
    "decoy_8_bit": "decoy:by=8-bit",
    "decoy_silence": "decoy:by=silence",
    "temporal": "temporal",
    "waveguard": "waveguard",
    "waveguard_lpc": "waveguard:by=lpc",
    "ensemble": "ensemble:others=openai/whisper-tiny",
    "noise": "noise:snr_db=10",
    "trained_logit_rbf": f"logit-rbf:{DATA_DIRECTORY / 'detector-format-1'}",
}
# Scores are rounded to three decimals, so a float32 difference between CPUs can change the last one.
SCORE_TOLERANCE = 0.002
# Phase reconstruction amplifies float32 differences between CPUs to about 1e-4.
WAVEFORM_RELATIVE_TOLERANCE = 0.005


def calibrate_on_clip(recognizer, detector, path):
    """Return the profile of one clip, which holds its score and the detector's profile key."""
    return calibrate(Guard(recognizer, detector=detector, seed=0), [path], rate=0.5)


def get_option_defaults(method_class):
    parameters = inspect.signature(method_class).parameters.values()
    return {parameter.name: parameter.default for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY}


@pytest.mark.parametrize("case", BASELINE_SPECS)
def test_baseline_detector_seeded_score(deepspeech, case):
    profile = calibrate_on_clip(deepspeech, BASELINE_SPECS[case], CLEAN_PATH)
    actual = {"subject": profile.subject.model_dump(), "score": profile.scores[0]}
    expected = load_snapshot("methods", f"detector {case}", actual)
    assert actual["subject"] == expected["subject"]
    assert actual["score"] == pytest.approx(expected["score"], abs=SCORE_TOLERANCE)


@pytest.mark.parametrize("name", PURIFIER_NAMES.split())
def test_purifier_seeded_waveform(excerpt_directory, name):
    projections = compute_projections(purify(excerpt_directory / "first.wav", name, seed=0))
    expected = load_snapshot("methods", f"purifier waveform {name}", projections)
    assert compute_relative_error(projections, expected) < WAVEFORM_RELATIVE_TOLERANCE


def test_purifier_detector_versions(excerpt_directory):
    black_box = f"{plugins.MODULE_PREFIX}:transcribe_as_command"
    versions = {}
    for name in PURIFIER_NAMES.split():
        subject = calibrate_on_clip(black_box, name, excerpt_directory / "first.wav").subject
        versions[subject.detector] = subject.detector_version
    assert_matches_snapshot("methods", "purifier versions", versions)


def test_unversioned_plugin_uses_source_hash(deepspeech, excerpt_directory):
    spec = f"{plugins.MODULE_PREFIX}:RecordingPurifier"
    subject = calibrate_on_clip(deepspeech, spec, excerpt_directory / "first.wav").subject
    source_hash = hashlib.sha256(Path(plugins.__file__).read_bytes()).hexdigest()
    assert subject.detector == spec
    assert subject.detector_version == f"1.{source_hash[:12]}"


@pytest.mark.parametrize("fixture_name", ["whisper_base", "whisper_tiny", "wav2vec2", "deepspeech"])
def test_witness_builtin_profile(request, fixture_name):
    recognizer = request.getfixturevalue(fixture_name)
    profile = Guard(recognizer, seed=0).load()
    assert profile.subject.fingerprint == recognizer.fingerprint
    actual = {"subject": profile.subject.model_dump(), "threshold": round(profile.threshold, 3)}
    assert_matches_snapshot("methods", f"profile {fixture_name}", actual)


def test_witness_external_transcript_profile():
    profile = Guard(seed=0).load(given=True)
    actual = {"subject": profile.subject.model_dump(), "threshold": round(profile.threshold, 3)}
    assert_matches_snapshot("methods", "profile external transcript", actual)


def test_detector_option_defaults():
    defaults = {name: get_option_defaults(DETECTORS.load(name)) for name in DETECTOR_NAMES.split()}
    assert_matches_snapshot("methods", "options of detectors", defaults)


def test_purifier_option_defaults():
    defaults = {name: get_option_defaults(PURIFIERS.load(name)) for name in PURIFIER_NAMES.split()}
    assert_matches_snapshot("methods", "options of purifiers", defaults)


def test_attack_goals():
    goals = {name: ATTACKS.load(name).goals for name in ATTACK_NAMES.split()}
    assert_matches_snapshot("methods", "goals of attacks", goals)


@pytest.mark.parametrize(
    "names",
    [DETECTOR_NAMES, PURIFIER_NAMES, ATTACK_NAMES, ENGINE_NAMES],
    ids=["detectors", "purifiers", "attacks", "engines"],
)
def test_list_prints_registry_keys(run_cli, names):
    _, stdout, _ = run_cli("list")
    assert f" {', '.join(names.split())}\n" in stdout
