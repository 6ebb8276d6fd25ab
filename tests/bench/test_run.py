"""Complete benchmark runs through the command line."""

import shutil
from itertools import cycle
from pathlib import Path

import pytest

from earguard import Guard
from earguard.attacks.adaptive.defended_model import is_evasion_success
from earguard.audio import SAMPLE_RATE
from earguard.bench.clips import load_clip_set
from earguard.recognizers.deepspeech.recognizer import DeepSpeechRecognizer
from tests.bench.helpers import BASE_CONFIG, CW_SETTINGS, REPOSITORY_ROOT, read_records, read_tables
from tests.helpers.audio import DATA_DIRECTORY, QUICK_BENCH_DIRECTORY, WAV2VEC2

EXAMPLE_CONFIG_PATH = REPOSITORY_ROOT / "examples" / "my-defences.toml"
FORMAT_1_DIRECTORY = DATA_DIRECTORY / "bench-format-1"
PLUGIN_SOURCE = """
from earguard.detectors.base import Evidence

class CustomDetector:
    def __init__(self, recognizer, device):
        pass

    def examine(self, clip, heard, rng):
        return Evidence({score}, "en")
"""


def disable_inference(monkeypatch):
    """Make any DeepSpeech transcription raise."""
    monkeypatch.setattr(DeepSpeechRecognizer, "compute_windowed_logits", None)


def write_plugin(module_name, score_expression):
    """Write a detector module to the working directory, and return a config that uses it."""
    Path(f"{module_name}.py").write_text(PLUGIN_SOURCE.format(score=score_expression))
    return f"{BASE_CONFIG}defences.custom.use = 'python:{module_name}:CustomDetector'"


def get_stoi_values(tables, defense_name):
    return [row["STOI"] for row in tables["Restoration"] if row["Defence"] == defense_name]


def test_run_example_plugins_and_cached_rerun(run_bench, output_directory, monkeypatch, deepspeech):
    monkeypatch.chdir(REPOSITORY_ROOT)
    status, stdout, _ = run_bench(EXAMPLE_CONFIG_PATH)
    assert status == 0
    assert "| shifted |" in stdout

    tables = read_tables(output_directory)
    detection = {row["Defence"]: row for row in tables["Detection"]}
    assert list(detection) == ["shifted", "jitter", "window"]
    assert detection["window"]["AUROC"]["value"] > 0.8
    assert detection["window"]["False alarms"]["total"] == 5
    assert min(get_stoi_values(tables, "jitter")) > 0.5
    assert max(get_stoi_values(tables, "jitter")) < 1
    assert "](figures/deepspeech-small-curves.svg)" in (output_directory / "report.md").read_text()
    assert (output_directory / "report.html").read_text().count("<audio") >= 6

    recorded = read_records(output_directory)[0]["defences"]["window"]
    guard = Guard(deepspeech, detector="window", profile=output_directory / "profiles" / "window-deepspeech-small.json")
    first_clip = load_clip_set(QUICK_BENCH_DIRECTORY, "test-read")[0]
    result = guard.check(first_clip.read_audio(), sample_rate=SAMPLE_RATE)
    assert recorded["verdict"] == result.verdict
    assert recorded["score"] == result.score

    first_results = (output_directory / "results.json").read_bytes()
    disable_inference(monkeypatch)
    status, _, _ = run_bench(EXAMPLE_CONFIG_PATH)
    assert status == 0
    assert (output_directory / "results.json").read_bytes() == first_results


@pytest.mark.slow
def test_run_recomputes_only_changed_defense(run_bench, output_directory, monkeypatch):
    status, _, _ = run_bench(BASE_CONFIG + "defences = { window = {}, other.use = 'temporal' }")
    assert status == 0
    first_results = [record["defences"]["window"] for record in read_records(output_directory)]

    scales = []
    compute_windowed_logits = DeepSpeechRecognizer.compute_windowed_logits

    def record_scale(recognizer, waveforms, scale):
        scales.append(scale)
        return compute_windowed_logits(recognizer, waveforms, scale)

    monkeypatch.setattr(DeepSpeechRecognizer, "compute_windowed_logits", record_scale)
    status, _, _ = run_bench(BASE_CONFIG + "defences = { window = {}, other.use = 'window:scale=0.5' }")
    assert status == 0
    assert scales == [0.5] * 7
    assert [record["defences"]["window"] for record in read_records(output_directory)] == first_results


@pytest.mark.slow
@pytest.mark.extended
def test_run_training_accuracy_threshold_and_adaptive_attack(run_bench, output_directory):
    config = f"""{BASE_CONFIG}
    threshold = "accuracy"
    clips.train.read = "dev-read[4:]"
    attacks.baseline = {{ {CW_SETTINGS}, count = {{ train = 4, test = 2 }} }}
    attacks.adaptive = {{ {CW_SETTINGS}, count.test = 1, against = ["window"] }}
    defences = {{ window = {{}}, distriblock.use = "distriblock:epochs=20" }}
    published.Detection.window = "99.3%"
    """
    status, _, _ = run_bench(config)
    assert status == 0
    tables = read_tables(output_directory)
    assert [row["Accuracy"]["total"] for row in tables["Detection"]] == [5, 5]
    assert [row["Published"] for row in tables["Detection"]] == ["99.3%", None]
    assert [row["Worked"]["count"] for row in tables["Attacks"]] == [2, 4, 1]
    window_row = tables["Adaptive attacks"][0]
    assert window_row["Aimed at"] == "yes"
    assert window_row["Wins"]["count"] == 1
    assert (output_directory / "figures" / "small-training-curves.svg").exists()


@pytest.mark.slow
def test_run_pools_adaptive_retries_by_snr(run_bench, output_directory, monkeypatch):
    is_second_try = cycle([False, True])

    def succeed_on_second_try(*arguments):
        return next(is_second_try) and is_evasion_success(*arguments)

    monkeypatch.setattr("earguard.bench.metrics.adaptive.is_evasion_success", succeed_on_second_try)
    settings = 'with = "cw", target = "open the door", count.test = 1, against = ["low-pass"], steps = 150'
    config = f"""
    tries = 3
    {BASE_CONFIG}
    attacks.quiet = {{ {settings}, snr_db = 15 }}
    attacks.loud = {{ {settings}, snr_db = -10 }}
    attacks.loud-copy = {{ {settings}, snr_db = -10 }}
    defences.low-pass.profile = "none"
    """
    status, _, _ = run_bench(config)
    assert status == 0
    rows = read_tables(output_directory)["Wins, by SNR"]
    assert [row["SNR, dB"] for row in rows] == ["15", "-10"]
    assert [row["Wins"]["count"] for row in rows] == [0, 0]
    assert [row["Best of 3"]["count"] for row in rows] == [1, 2]
    assert (output_directory / "figures" / "small-wins.svg").exists()


@pytest.mark.slow
def test_run_purifier_without_profile_and_transfer(run_bench, output_directory):
    config = f"""
    data = '{QUICK_BENCH_DIRECTORY}'
    transfer = ["cw"]
    recognizers.small.asr = "deepspeech:small"
    recognizers.ctc = {{ asr = "{WAV2VEC2}", without = ["cw", "floor"] }}
    clips.test.read = "test-read[:3]"
    attacks.cw = {{ {CW_SETTINGS}, count.test = 2, longest_s = 10 }}
    defences.floor.profile = "none"
    """
    status, _, _ = run_bench(config)
    assert status == 0
    tables = read_tables(output_directory)
    assert "Detection" not in tables
    assert (output_directory / "figures" / "small-restoration.svg").exists()
    assert min(get_stoi_values(tables, "floor")) > 0.8
    assert max(get_stoi_values(tables, "floor")) < 1
    assert [row["Heard by"] for row in tables["Transfer"]] == ["small", "ctc"]
    assert [row["Target written"]["count"] for row in tables["Transfer"]] == [2, 0]


@pytest.mark.slow
def test_run_stops_on_defense_error(run_bench, output_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, _, _ = run_bench(write_plugin("failing_detector", "1 / 0"))
    assert status == 2
    assert not (output_directory / "results.json").exists()


@pytest.mark.slow
def test_run_invalidates_cache_after_plugin_edit(run_bench, output_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = write_plugin("length_detector", "-len(clip)")
    status, _, _ = run_bench(config)
    assert status == 0
    assert max(record["defences"]["custom"]["score"] for record in read_records(output_directory)) < -1000

    _, _, stderr = run_bench(config)
    assert "Calibrating" not in stderr
    assert "Scoring" not in stderr

    module_path = Path("length_detector.py")
    module_path.write_text(module_path.read_text() + "\n")
    _, _, stderr = run_bench(config)
    assert "Scoring" in stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "expected_message"),
    [
        pytest.param("rate = ", "is not valid UTF-8 TOML", id="invalid_toml"),
        pytest.param("", "`recognizers` is required", id="no_recognizers"),
        pytest.param(BASE_CONFIG + "defenses.window = {}", "defenses: unknown setting", id="unknown_key"),
        pytest.param(BASE_CONFIG + "defences.windo = {}", "no detector is named 'windo'", id="unknown_detector"),
        pytest.param(BASE_CONFIG + "defences.logit-lstm = {}", "requires `clips.train`", id="untrained_detector"),
        pytest.param(BASE_CONFIG + "threshold = 'accuracy'", "requires `clips.train`", id="accuracy_threshold"),
        pytest.param(BASE_CONFIG + "defences.'../up'.use = 'window'", "should match pattern", id="unsafe_name"),
        pytest.param(BASE_CONFIG + "defences.window.profile = 'none'", "only a purifier", id="detector_no_profile"),
        pytest.param(BASE_CONFIG + "attacks.a = { with = 'cw' }", "requires a target", id="missing_target"),
        pytest.param(
            BASE_CONFIG + "attacks.a = { with = 'pgd', against = ['window'] }",
            "'window', but the config defines no defense",
            id="undefined_defense",
        ),
        pytest.param(BASE_CONFIG + "attacks.a.corpus = 'nowhere'", "contains no attacks", id="empty_corpus"),
        pytest.param(BASE_CONFIG + "clips.test.extra = 'missing'", "'missing' does not exist", id="missing_clip_set"),
        pytest.param(
            BASE_CONFIG.replace("0.25", "0.01") + "defences.window = {}",
            "requires at least 99 clips in clips.calibrate",
            id="too_few_calibration_clips",
        ),
        pytest.param(
            BASE_CONFIG.replace(str(QUICK_BENCH_DIRECTORY), "$NOT_SET_ANYWHERE"),
            "environment variable NOT_SET_ANYWHERE",
            id="unset_variable",
        ),
    ],
)
def test_run_rejects_invalid_config_before_any_job(config, expected_message, run_bench, cache_directory):
    status, _, stderr = run_bench(config)
    assert status == 2
    assert expected_message in stderr
    assert not cache_directory.exists()


@pytest.mark.slow
@pytest.mark.parametrize("filename", ["report.md", "results.json"])
def test_run_keeps_unrelated_output_file(filename, run_bench, output_directory):
    output_directory.mkdir()
    (output_directory / filename).write_text("user content")
    _, _, stderr = run_bench(BASE_CONFIG)
    assert "not from a benchmark" in stderr
    assert (output_directory / filename).read_text() == "user content"


def test_load_results_format_1():
    assert read_tables(FORMAT_1_DIRECTORY)["The recogniser alone"][0]["CER"]["value"] > 0


@pytest.mark.slow
def test_run_reuses_format_1_cache(run_bench, output_directory, cache_directory, monkeypatch):
    shutil.copytree(FORMAT_1_DIRECTORY / "cache", cache_directory)
    disable_inference(monkeypatch)
    status, _, _ = run_bench(FORMAT_1_DIRECTORY / "config.toml")
    assert status == 0
    assert read_tables(output_directory) == read_tables(FORMAT_1_DIRECTORY)
    assert read_records(output_directory) == read_records(FORMAT_1_DIRECTORY)


@pytest.mark.slow
def test_run_prints_custom_tables(run_bench, monkeypatch):
    monkeypatch.chdir(REPOSITORY_ROOT)
    _, stdout, _ = run_bench(REPOSITORY_ROOT / "benchmarks" / "corpus.toml")
    assert "| whisper-base | test | 36 | 30 |" in stdout


@pytest.mark.slow
def test_run_passes_options_to_custom_table(run_bench, output_directory, cache_directory):
    config = 'tables = [{ title = "Options", python = "tests.bench.test_custom_tables:describe_context" }]'
    status, _, _ = run_bench(config, "--device", "cpu")
    assert status == 0
    assert read_tables(output_directory)["Options"] == [{"cache": str(cache_directory), "jobs": 1, "device": "cpu"}]
