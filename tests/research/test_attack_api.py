import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import earguard
from earguard.attacks.base import Budget
from earguard.attacks.harness import AttackResult
from earguard.audio.windows import read
from earguard.errors import LimitError, ModelError, NotFoundError, ProfileError, UsageError
from tests.helpers.audio import CLEAN_AUDIO, SAMPLES_DIRECTORY, make_silence, make_white_noise
from tests.report.markup import parse_elements

CLEAN_PATH = SAMPLES_DIRECTORY / "clean.wav"
MAX_PRINTED_LENGTH = 400


@pytest.fixture
def attack_level(notebook):
    """Return `earguard.attack` with the notebook's recognizer and attack as defaults."""

    def run_attack(audio=CLEAN_PATH, method=notebook["amplify"], **options):
        return earguard.attack(audio, method, **{"asr": notebook["transcribe_level"], "target": "loud"} | options)

    return run_attack


@pytest.mark.slow
def test_import_loads_no_heavy_library():
    script = "import sys, earguard; dir(earguard); print({'numpy', 'torch', 'pydantic'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_attack_matches_command(deepspeech, run_cli, tmp_path):
    report = earguard.attack(CLEAN_PATH, "pgd", asr=deepspeech, snr_db=20, seed=3)
    options = ["--with", "pgd", "--asr", deepspeech.name, "--snr", 20, "--seed", 3]
    run_cli("attack", CLEAN_PATH, *options, "--out", tmp_path)
    assert report.wav == (tmp_path / "clean.wav").read_bytes()


def test_attack_fits_universal_prefix(whisper_tiny):
    report = earguard.attack(CLEAN_PATH, "mute-prefix", asr=whisper_tiny, steps=1)
    assert report.goal == "mute"
    assert report.steps == 1


@pytest.mark.parametrize("form", ["function", "class", "partial", "instance"])
def test_attack_accepts_attack_objects(attack_level, notebook, form):
    attack_class = notebook["Amplifier"]
    methods = {
        "function": notebook["amplify"],
        "class": attack_class,
        "partial": partial(attack_class, gain=20),
        "instance": attack_class(None, Budget()),
    }
    assert attack_level(method=methods[form]).heard == "loud"


def test_attack_applies_partial_arguments(attack_level, notebook):
    assert not attack_level(method=partial(notebook["Amplifier"], gain=1)).success


def test_attack_limits_generator_to_budget(attack_level):
    def yield_forever(task, rng):
        while True:
            yield None

    assert attack_level(method=yield_forever, steps=7).steps == 7


def test_attack_function_cannot_modify_carrier(attack_level):
    def amplify_in_place(task):
        task.carrier[:] *= 10
        return task.carrier

    assert attack_level(method=amplify_in_place).snr_db == attack_level().snr_db


def test_attack_against_purifier_function(attack_level, notebook):
    assert not attack_level(against=notebook["normalize"]).success
    assert attack_level(against=lambda clip: clip).success


@pytest.mark.slow
def test_attack_against_detector_uses_its_profile(attack_level, notebook):
    guard = earguard.Guard(notebook["transcribe_level"], detector=notebook["measure_level"])
    profile = earguard.calibrate(guard, [CLEAN_PATH], rate=0.5)
    options = {"against": notebook["measure_level"]}
    assert not attack_level(profile=profile, **options).success
    # The workers receive the functions as code, and must accept a profile that this process fitted.
    lenient_profile = profile.model_copy(update={"scores": (5.0,)})
    reports = attack_level([CLEAN_PATH, CLEAN_PATH], profile=lenient_profile, jobs=2, **options)
    assert [report.success for report in reports] == [True, True]

    notebook["LEVEL_SCALE"] = 2
    with pytest.raises(ProfileError, match="detector_version"):
        attack_level(profile=profile, **options)


def test_attack_batch_keeps_results_beside_error(attack_level):
    reports = attack_level([CLEAN_AUDIO, make_silence(1), CLEAN_AUDIO], target=["loud", "loud", "x"], sample_rate=16000)
    assert [report.success for report in reports] == [True, False, False]
    assert [report.error is None for report in reports] == [True, False, True]
    assert str(reports.success_rate).startswith("1/3")
    assert "the carrier is silent" in reports.table.to_csv()


def test_attack_batch_prints_first_rows(attack_level):
    reports = attack_level([make_white_noise(0.1, 0.05)] * 30, sample_rate=16_000)
    assert len(repr(reports).splitlines()) == 13
    assert len(reports.table.rows) == 30


@pytest.mark.parametrize(
    ("arguments", "error_class", "message"),
    [
        pytest.param({"audio": "missing.wav"}, NotFoundError, "missing.wav", id="missing_file"),
        pytest.param({"audio": []}, UsageError, "no clips", id="empty_list"),
        pytest.param({"audio": make_silence(1), "sample_rate": 16_000}, UsageError, "silent", id="silent_clip"),
        pytest.param({"audio": make_silence(31), "sample_rate": 16_000}, LimitError, "30 s", id="long_clip"),
        pytest.param({"target": ["a", "b"]}, UsageError, "target has 2 items", id="target_count"),
        pytest.param({"method": 3}, UsageError, "int is not an attack", id="attack_type"),
        pytest.param({"method": lambda task, gain: 0}, UsageError, "'gain'", id="attack_parameter"),
        pytest.param({"method": lambda task: 0}, ModelError, "expected shape", id="attack_output"),
        pytest.param({"asr": 3}, UsageError, "not int", id="recognizer_type"),
        pytest.param({"against": 3}, UsageError, "purify method, not int", id="defense_type"),
        pytest.param({"against": lambda clip: 0.5}, ModelError, "`heard`", id="score_from_purifier"),
        pytest.param({"against": "noise", "profile": "a.json"}, UsageError, "0 detectors", id="unused_profile"),
        pytest.param({"rooms": [CLEAN_PATH]}, UsageError, "does not support --rooms", id="unused_rooms"),
        pytest.param({"jobs": 0}, UsageError, "jobs must be at least 1", id="worker_count"),
        pytest.param({"seed": -1}, UsageError, "seed must be at least 0", id="negative_seed"),
    ],
)
def test_attack_invalid_arguments(attack_level, arguments, error_class, message):
    with pytest.raises(error_class, match=message):
        attack_level(**arguments)


@pytest.mark.parametrize("options", [{"against": "noise"}, {"snr_db": 10}, {"steps": 5}])
def test_attack_instance_rejects_ignored_options(attack_level, notebook, options):
    with pytest.raises(UsageError, match="pass its class"):
        attack_level(method=notebook["Amplifier"](None, Budget()), **options)


def test_attack_raises_exception_of_plugin(attack_level):
    with pytest.raises(ZeroDivisionError):
        attack_level([CLEAN_PATH, CLEAN_PATH], lambda task: 1 / 0)


def test_report_audio_and_save(attack_level, tmp_path):
    report = attack_level()
    report.save(tmp_path / "attacked.wav")
    np.testing.assert_array_equal(read(tmp_path / "attacked.wav"), report.audio)
    np.testing.assert_array_equal(report.carrier + report.perturbation, report.audio)


def test_report_after_failure(attack_level, tmp_path):
    report = attack_level(target="never")
    assert report.audio is None
    assert "failed after 1 step" in repr(report)
    assert report._repr_html_().count("<audio") == 1
    with pytest.raises(UsageError, match="the attack failed"):
        report.save(tmp_path / "attacked.wav")


def test_report_prints_no_audio(attack_level):
    report = attack_level()
    assert len(str(report)) < MAX_PRINTED_LENGTH
    assert len(str(AttackResult("mute", "", "a", 1, wav=report.wav))) < MAX_PRINTED_LENGTH


def test_report_html_shows_audio_and_word_diff(attack_level):
    html = replace(attack_level(), before="do not open", heard="do now open")._repr_html_()
    assert html.count("<audio") == 2
    assert "do <del>not</del> open" in html
    assert "do <ins>now</ins> open" in html


def test_report_escapes_untrusted_text(attack_level):
    text = "<script>\x1b[2J\u202e"
    report = replace(attack_level(), name=text, before=text, heard=text, target=text)
    for displayed in (report, earguard.AttackBatchReport([report])):
        assert "script" not in {element.tag for element in parse_elements(displayed._repr_html_())}
        assert {"\x1b", "\u202e"}.isdisjoint(repr(displayed) + displayed._repr_html_())
