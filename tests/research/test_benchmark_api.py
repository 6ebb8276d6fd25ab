from functools import partial

import pytest

import earguard
from earguard.bench.jobs import EvaluationJob
from earguard.bench.run import load_results
from earguard.detectors.trainable.rbf import LogitRbf
from earguard.errors import UsageError
from tests.bench.helpers import read_records
from tests.helpers.audio import CLEAN_AUDIO, QUICK_BENCH_DIRECTORY, encode_audio
from tests.helpers.notebook import run_cell

pytestmark = pytest.mark.slow

CLIP_SETTINGS = {"data": QUICK_BENCH_DIRECTORY, "calibration_clips": "dev-read[:1]", "clips": "test-read[:1]"}
ENGINE_CELL = """
from earguard.recognizers.base import Transcript

class Engine:
    name = fingerprint = "mine"
    language = "en"

    def transcribe(self, clips):
        return [Transcript("TEXT", "en") for clip in clips]
"""


@pytest.fixture(autouse=True)
def _skip_figures(monkeypatch):
    """Rendering the figures takes longer than these benchmarks."""
    monkeypatch.setattr("earguard.bench.run.render_figures", lambda results: {})


@pytest.fixture
def run_benchmark(notebook, tmp_path):
    """Return `earguard.benchmark` on two clips, with the notebook's current definitions as defaults."""

    def run_with_defaults(*arguments, **options):
        defaults = {
            "asr": notebook["transcribe_level"],
            "attacks": notebook["amplify"],
            "defenses": notebook["measure_level"],
            "cache": tmp_path / "cache",
            "rate": 0.5,
            "examples": 0,
        }
        return earguard.benchmark(*arguments, **defaults | CLIP_SETTINGS | options)

    return run_with_defaults


def get_benign_scores(report):
    return {name: result["score"] for name, result in report.records[0]["defences"].items()}


def test_benchmark_accepts_defense_objects(run_benchmark, notebook):
    detector_class = notebook["LevelDetector"]
    report = run_benchmark(
        defenses=[
            notebook["measure_level"],
            detector_class,
            partial(detector_class, scale=10),
            detector_class(None, None, scale=100),
            "quantize",
        ]
    )
    scores = get_benign_scores(report)
    level = scores["measure_level"]
    expected_scores = {"LevelDetector": level, "LevelDetector_2": 10 * level, "LevelDetector_3": 100 * level}
    assert scores == pytest.approx({"measure_level": level, "quantize": 0, **expected_scores}, rel=0.02)
    assert [row[1].count for row in report.tables["Detection"].rows] == [1, 1, 1, 1, 0]


def test_benchmark_reuses_cache_for_unchanged_code(run_benchmark, notebook, monkeypatch):
    expected_records = run_benchmark().records
    run_cell("def measure_level(clip, heard):\n    # The same code.\n    return LEVEL_SCALE * clip.std()", notebook)
    monkeypatch.delattr(EvaluationJob, "_run_baseline")
    monkeypatch.delattr("earguard.attacks.job.run_attack")
    assert run_benchmark().records == expected_records


def test_benchmark_recomputes_changed_objects(run_benchmark, notebook):
    original_score = get_benign_scores(run_benchmark())["measure_level"]

    notebook["LEVEL_SCALE"] = 10
    assert get_benign_scores(run_benchmark())["measure_level"] == pytest.approx(10 * original_score, rel=0.02)

    notebook["GAIN"] = 1
    assert [record["attack"] for record in run_benchmark().records] == ["benign"]

    run_cell("def transcribe_level(clip): return 'redefined'", notebook)
    assert run_benchmark().records[0]["heard"] == "redefined"


def test_benchmark_recomputes_adaptive_attack_on_changed_instance(run_benchmark, notebook):
    purifier = run_cell("class Gain:\n def purify(self, clip, rng): return self.gain * clip")["Gain"]()
    attacks = {"adaptive": {"with": notebook["amplify"], "target": "loud", "against": purifier}}
    success_counts = []
    for purifier.gain in (0.1, 1):
        [row] = run_benchmark(attacks=attacks, defenses=purifier).tables["Adaptive attacks"].rows
        success_counts.append(row[-1].count)
    assert success_counts == [0, 1]


def test_benchmark_recomputes_engine_class_with_unchanged_fingerprint(run_benchmark):
    transcripts = []
    for text in ("first", "second"):
        engine_class = run_cell(ENGINE_CELL.replace("TEXT", text))["Engine"]
        transcripts.append(run_benchmark(asr=engine_class, attacks=[]).records[0]["heard"])
    assert transcripts == ["first", "second"]


def test_benchmark_reads_changed_clips(run_benchmark, tmp_path):
    clip_path = tmp_path / "clip.wav"
    transcripts = []
    for gain in (1, 10):
        clip_path.write_bytes(encode_audio((gain * CLEAN_AUDIO).clip(-1, 1)))
        transcripts.append(run_benchmark(clips=clip_path, attacks=[]).records[0]["heard"])
    assert transcripts == ["quiet", "loud"]


def test_benchmark_trains_detector_subclass(run_benchmark, deepspeech):
    subclass = run_cell("class MyRbf(LogitRbf): pass", {"__name__": "notebook_main", "LogitRbf": LogitRbf})["MyRbf"]
    report = run_benchmark(
        asr=deepspeech,
        attacks={"with": "pgd", "snr_db": 15, "count": {"train": 3, "test": 1}},
        defenses=[subclass, LogitRbf],
        training_clips="dev-read[1:5]",
    )
    scores = get_benign_scores(report)
    assert scores["MyRbf"] == scores["LogitRbf"]
    assert report.get_profile("LogitRbf").subject.detector == "logit-rbf"


def test_benchmark_adds_to_config_file(run_benchmark, tmp_path):
    config_path = tmp_path / "config.toml"
    config_path.write_text("defences.quantize = {}")
    assert list(get_benign_scores(run_benchmark(config_path))) == ["quantize", "measure_level"]


def test_benchmark_report_with_several_recognizers(run_benchmark, notebook):
    report = run_benchmark(asr={"first": notebook["transcribe_level"], "second": lambda clip: "word"})
    assert {"first: Detection", "second: Detection"} <= report.tables.keys()
    assert report.get_profile("measure_level", "second").subject.asr.endswith("<lambda>")
    with pytest.raises(UsageError, match="first, second"):
        report.get_profile("measure_level")


def test_benchmark_report_profile_fits_guard(run_benchmark, notebook):
    profile = run_benchmark().get_profile("measure_level")
    guard = earguard.Guard(notebook["transcribe_level"], detector=notebook["measure_level"], profile=profile)
    assert guard.check((10 * CLEAN_AUDIO).clip(-1, 1), sample_rate=16_000).verdict == "attacked"


def test_benchmark_report_save(run_benchmark, tmp_path):
    report = run_benchmark()
    report.save(tmp_path / "out")
    assert load_results(tmp_path / "out")["config"]["defences"]["measure_level"]["use"].startswith("measure_level@")
    assert [record["name"] for record in read_records(tmp_path / "out")] == [item["name"] for item in report.records]

    (tmp_path / "report.md").write_text("My notes")
    with pytest.raises(UsageError, match="is not from a benchmark"):
        report.save(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        pytest.param({"defences_": []}, "defences_: unknown setting", id="unknown_setting"),
        pytest.param({"defences": ["window"]}, "pass defenses=", id="toml_spelling"),
        pytest.param({"attacks": {"with": "cw", "snr": 3}}, "attacks.cw.snr: unknown setting", id="unknown_key"),
        pytest.param({"attacks": {"with": "cw", "against": "other"}}, "no defense with that name", id="against"),
        pytest.param({"attacks": {"with": "cw", "against": lambda clip: 0}}, "not in `defenses`", id="against_object"),
        pytest.param({"calibration_clips": None}, "clips in clips.calibrate; got 0", id="no_calibration_clips"),
        pytest.param({"defenses": lambda clip, heard, gain: 0}, "'gain'", id="detector_parameter"),
    ],
)
def test_benchmark_invalid_arguments(run_benchmark, options, message):
    with pytest.raises(UsageError, match=message):
        run_benchmark(**options)
