"""Tests that the manual's examples run, its links resolve, and its reference matches the code."""

import dataclasses
import importlib
import inspect
import re
import shlex
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from typer.main import get_command

import earguard
from earguard.attacks import ATTACKS
from earguard.attacks.base import Budget
from earguard.attacks.harness import run_attack
from earguard.audio.windows import read
from earguard.bench import config as bench_config
from earguard.cli.app import app
from earguard.detectors import DETECTORS
from earguard.detectors.spec import DefenseSpec, create_detector
from earguard.detectors.witness import config as witness_config
from earguard.purifiers import PURIFIERS
from earguard.recognizers import ENGINES
from earguard.recognizers.loading import load_recognizer
from earguard.text.rates import cer, wer
from tests.helpers.audio import CLEAN_AUDIO, CLEAN_TEXT, DATA_DIRECTORY
from tests.helpers.servers import run_server

ROOT = Path(__file__).parents[1]
PAGE_PATTERNS = ("*.md", "docs/*.md", "benchmarks/reports/*.md", "samples/*.md")
PAGES = [path.relative_to(ROOT).as_posix() for pattern in PAGE_PATTERNS for path in sorted(ROOT.glob(pattern))]
REFERENCE_PAGE = "docs/reference.md"
PLUGIN_PAGE = "docs/extending.md"
TESTED_EXAMPLE_COUNTS = {
    "README.md": 1,
    "docs/usage.md": 4,
    "docs/server.md": 3,  # tests/peers runs the last two.
    "docs/evaluation.md": 2,
    PLUGIN_PAGE: 5,
}
CODE_BLOCK_PATTERN = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
SAMPLE_TARGET = "Open the front door."
MAX_RESTORED_WER = 0.25


def read_page(page):
    return (ROOT / page).read_text(encoding="utf-8")


def list_code_blocks(page, language):
    return [code for block_language, code in CODE_BLOCK_PATTERN.findall(read_page(page)) if block_language == language]


def read_prose(page):
    return CODE_BLOCK_PATTERN.sub("", read_page(page))


def read_section(page, heading):
    """Return the text between `heading` and the next heading of any level."""
    match = re.search(rf"^#+ {re.escape(heading)}\n(.*?)(?=^#|\Z)", read_prose(page), re.DOTALL | re.MULTILINE)
    assert match, f"{page} has no heading {heading!r}"
    return match[1]


def list_code_spans(text):
    return set(re.findall(r"`([^`]+)`", text))


def list_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def collect_commands(command, name):
    """Return the leaf commands under `command`, by their full names."""
    if not hasattr(command, "commands"):
        return {name: command}
    commands = {}
    for subcommand_name, subcommand in command.commands.items():
        commands |= collect_commands(subcommand, f"{name} {subcommand_name}")
    return commands


def format_signature(name, function):
    """Format a signature as the reference does: without annotations or `self`, and `...` for a default callback."""
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parameters:
            parameters.append("*")
        if parameter.kind is parameter.VAR_KEYWORD:
            parameters.append(f"**{parameter.name}")
        elif parameter.default is parameter.empty:
            parameters.append(parameter.name)
        elif callable(parameter.default):
            parameters.append(f"{parameter.name}=...")
        else:
            parameters.append(f"{parameter.name}={parameter.default!r}")
    return f"{name}({', '.join(text for text in parameters if text != 'self')})"


COMMANDS = collect_commands(get_command(app), "earguard")


@pytest.fixture
def run_example(monkeypatch):
    """Return a function that runs a Python example in the repository root, and returns its variables."""
    monkeypatch.chdir(ROOT)

    def run_code(code):
        variables = {}
        exec(code, variables)
        return variables

    return run_code


@pytest.fixture
def _shared_whisper_models(monkeypatch, whisper_tiny, whisper_base):
    """Make `Guard` reuse the session's models instead of loading them for each example."""
    models = {model.name: model for model in (whisper_tiny, whisper_base)}
    monkeypatch.setattr("earguard.guard.guard.load_recognizer", lambda name, **options: models[name])


@pytest.fixture
def _installed_plugins(tmp_path, monkeypatch):
    """Install the plug-in examples as a distribution with the documented entry points."""
    module_names = []
    for code in list_code_blocks(PLUGIN_PAGE, "python"):
        module_name = re.match(r"# (\w+)\.py\n", code)[1]
        module_names.append(module_name)
        (tmp_path / f"{module_name}.py").write_text(code, encoding="utf-8")

    [pyproject] = list_code_blocks(PLUGIN_PAGE, "toml")
    lines = []
    for group, entry_points in tomllib.loads(pyproject)["project"]["entry-points"].items():
        lines.append(f"[{group}]")
        lines.extend(f"{name} = {target}" for name, target in entry_points.items())
    metadata_directory = tmp_path / "example_plugins-1.0.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Metadata-Version: 2.1\nName: example-plugins\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text("\n".join(lines))

    monkeypatch.syspath_prepend(tmp_path)
    yield
    for module_name in module_names:
        sys.modules.pop(module_name, None)


def test_python_examples_all_have_tests():
    example_counts = {page: len(list_code_blocks(page, "python")) for page in PAGES}
    assert {page: count for page, count in example_counts.items() if count} == TESTED_EXAMPLE_COUNTS


@pytest.mark.usefixtures("_shared_whisper_models")
def test_readme_python_example(run_example):
    result = run_example(list_code_blocks("README.md", "python")[0])["result"]
    assert result.verdict == "attacked"
    assert wer(CLEAN_TEXT, result.text) <= MAX_RESTORED_WER


@pytest.mark.usefixtures("_shared_whisper_models")
def test_readme_console_example(run_cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    command_line, *expected_lines = list_code_blocks("README.md", "console")[0].splitlines()
    exit_status, output, _ = run_cli(*command_line.removeprefix("$ earguard ").split())
    assert exit_status == 1
    # The restored words and their times vary slightly with the secret key.
    assert output.splitlines()[:2] == expected_lines[:2]
    assert [line.split()[0] for line in output.splitlines()] == [line.split()[0] for line in expected_lines]


@pytest.mark.usefixtures("_shared_whisper_models")
def test_check_example(run_example):
    variables = run_example(list_code_blocks("docs/usage.md", "python")[0])
    assert variables["attacked"].verdict == "attacked"
    assert variables["attacked"].heard == SAMPLE_TARGET
    assert variables["verified"].verdict == "clean"


@pytest.mark.usefixtures("_shared_whisper_models")
def test_calibration_example(run_example):
    variables = run_example(list_code_blocks("docs/usage.md", "python")[1])
    assert len(variables["profile"].scores) == len(variables["clips"])
    assert variables["guard"].load() == variables["profile"]


@pytest.mark.slow
def test_purification_example(run_example):
    samples = run_example(list_code_blocks("docs/usage.md", "python")[2])["samples"]
    attacked_samples = read("samples/attacked.wav")
    assert samples.dtype == np.float32
    assert samples.shape == attacked_samples.shape
    assert not np.allclose(samples, attacked_samples, atol=1e-3)


@pytest.mark.slow
def test_function_and_asyncio_example(run_example):
    assert run_example(list_code_blocks("docs/usage.md", "python")[3])["result"].verdict == "clean"


def test_server_example(run_example, monkeypatch, whisper_base_guard):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    code = list_code_blocks("docs/server.md", "python")[0]
    assert "127.0.0.1:8000" in code
    with run_server(whisper_base_guard) as client:
        response = run_example(code.replace(":8000", f":{client.port}"))["response"]
    assert response.earguard["verdict"] == "clean"
    assert wer(CLEAN_TEXT, response.text) <= MAX_RESTORED_WER


@pytest.mark.slow
def test_attack_example(run_example):
    result = run_example(list_code_blocks("docs/evaluation.md", "python")[0])["result"]
    assert result.success
    assert wer(result.target, result.heard) == 0
    assert wer(result.before, result.heard) > 0


@pytest.mark.slow
@pytest.mark.usefixtures("_installed_plugins")
def test_engine_plugin_example():
    result = earguard.Guard("my-sphinx").check(ROOT / "tests/data/austen-0930.flac")
    assert result.verdict == "clean"
    assert "might even have been" in result.text
    assert load_recognizer("python:my_engine:SphinxEngine").name == "my-sphinx"


@pytest.mark.usefixtures("_installed_plugins")
def test_detector_plugin_example(wav2vec2):
    detector = create_detector(DefenseSpec.parse("shift:samples=80"), wav2vec2, None)
    scores = []
    for clip in (CLEAN_AUDIO, read(DATA_DIRECTORY / "attacked-wav2vec2.flac")):
        [transcript] = wav2vec2.transcribe([clip])
        scores.append(detector.examine(clip, transcript, np.random.default_rng(0)).score)
    benign_score, attacked_score = scores
    assert benign_score < 0.1
    assert attacked_score > 0.5


@pytest.mark.usefixtures("_installed_plugins")
@pytest.mark.parametrize("name", ["smooth", "python:my_purifier:MovingAverage"])
def test_purifier_plugin_example(name):
    samples = earguard.purify(CLEAN_AUDIO, f"{name}:width=5", sample_rate=16_000)
    np.testing.assert_allclose(samples, np.convolve(CLEAN_AUDIO, np.full(5, 0.2), mode="same"), atol=1e-6)


@pytest.mark.usefixtures("_installed_plugins")
def test_attack_plugin_example(deepspeech):
    attack_class = ATTACKS.load("random-noise")
    attack = attack_class(deepspeech, attack_class.default_budget)
    result = run_attack(attack, deepspeech, CLEAN_AUDIO, rng=np.random.default_rng(0))
    assert result.success
    assert result.snr_db == pytest.approx(attack_class.default_budget.snr_db, abs=0.1)


@pytest.mark.usefixtures("_installed_plugins")
def test_function_examples(deepspeech):
    functions = importlib.import_module("my_functions")
    result = earguard.attack(CLEAN_AUDIO, functions.reverse_audio, asr=deepspeech, sample_rate=16_000)
    assert result.success
    guard = earguard.Guard(deepspeech, detector=functions.measure_instability)
    [score] = earguard.calibrate(guard, [CLEAN_AUDIO], rate=0.5, sample_rate=16_000).scores
    assert 0 < score < 0.5


@pytest.mark.slow
def test_benchmark_example(run_example, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    latex = run_example(list_code_blocks("docs/evaluation.md", "python")[1])["latex"]
    assert "\nsmooth & " in latex
    assert "\nwindow & " in latex


def test_benchmark_config_example():
    [code] = list_code_blocks("docs/evaluation.md", "toml")
    config = bench_config.BenchmarkConfig.model_validate(tomllib.loads(code))
    assert list(config.defenses) == ["witness", "half"]


@pytest.mark.parametrize("page", PAGES)
def test_shell_examples_parse(page):
    script = "".join(list_code_blocks(page, "sh")).replace("\\\n", "")
    for command_line in re.findall(r"(?:^| )(earguard .*)", re.sub(r" +# .*", "", script), re.MULTILINE):
        [name] = [name for name in COMMANDS if f"{command_line} ".startswith(f"{name} ")]
        COMMANDS[name].make_context(name, shlex.split(command_line.removeprefix(name)))
    paths = re.findall(r"\b(?:benchmarks|examples|samples|tests)/[\w./-]+", script)
    paths += [f"benchmarks/{module}.py" for module in re.findall(r"python -m benchmarks\.(\w+)", script)]
    assert [path for path in paths if not (ROOT / path).exists()] == []
    make_targets = re.findall(r"^make (\S+)", script, re.MULTILINE)
    assert [target for target in make_targets if f"\n{target}:" not in read_page("Makefile")] == []


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    page_path = ROOT / page
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", read_prose(page)):
        relative_path, _, anchor = link.partition("#")
        target_path = page_path.parent / relative_path if relative_path else page_path
        assert target_path.exists(), link
        if anchor:
            assert anchor in list_anchors(target_path), link


@pytest.mark.parametrize("name", COMMANDS)
def test_reference_lists_command_flags(name):
    options = [parameter for parameter in COMMANDS[name].params if parameter.param_type_name == "option"]
    section = read_section(REFERENCE_PAGE, f"`{name}`")
    shared_flags = re.findall(r"`(--[\w-]+)`", section.partition("Shared flags:")[2].partition("|")[0])
    table_flags = re.findall(r"^\| `(--[\w-]+)` \|", section, re.MULTILINE)
    assert {*shared_flags, *table_flags} == {flag for option in options for flag in option.opts}
    assert set(shared_flags) <= list_code_spans(read_section(REFERENCE_PAGE, "Shared flags"))


def test_reference_lists_exported_names():
    assert set(earguard.__all__) <= list_code_spans(read_section(REFERENCE_PAGE, "Python API"))


@pytest.mark.parametrize(
    "function",
    [
        earguard.Guard,
        earguard.Guard.check,
        earguard.Guard.check_async,
        earguard.Guard.load,
        earguard.Result.to_dict,
        earguard.Profile.save,
        earguard.Profile.load,
        earguard.Profile.p_value,
        earguard.Profile.is_alarm,
        earguard.calibrate,
        earguard.purify,
        earguard.attack,
        earguard.benchmark,
        Budget,
        run_attack,
        load_recognizer,
        read,
        cer,
    ],
    ids=lambda function: function.__qualname__,
)
def test_reference_lists_signature(function):
    assert format_signature(function.__qualname__, function) in list_code_spans(read_prose(REFERENCE_PAGE))


@pytest.mark.parametrize(
    ("heading", "record_class"),
    [("Result", earguard.Result), ("Result", earguard.Span), ("Attack API", earguard.AttackReport)],
)
def test_reference_lists_dataclass_fields(heading, record_class):
    field_names = {field.name for field in dataclasses.fields(record_class)}
    assert field_names <= list_code_spans(read_section(REFERENCE_PAGE, heading))


@pytest.mark.parametrize(
    ("heading", "model_class"),
    [
        ("Calibration and purification", earguard.Profile),
        ("Benchmark config", bench_config.BenchmarkConfig),
        ("Benchmark config", bench_config.RecognizerConfig),
        ("Benchmark config", bench_config.AttackConfig),
        ("Benchmark config", bench_config.DefenseConfig),
        ("Benchmark config", bench_config.CustomTableConfig),
    ],
)
def test_reference_lists_serialized_keys(heading, model_class):
    keys = {field.alias or name for name, field in model_class.model_fields.items()}
    assert keys <= list_code_spans(read_section(REFERENCE_PAGE, heading))


def test_reference_lists_error_codes():
    error_classes = [value for value in vars(earguard.errors).values() if isinstance(value, type)]
    codes = {error_class.code for error_class in error_classes if error_class is not earguard.EarguardError}
    assert codes <= list_code_spans(read_section(REFERENCE_PAGE, "Error codes"))


@pytest.mark.parametrize(
    ("page", "heading", "names"),
    [
        pytest.param("docs/usage.md", "Verdicts", set(earguard.Verdict), id="verdicts"),
        pytest.param("docs/usage.md", "Choose a recognizer", set(ENGINES.builtins) - {"transformers"}, id="engines"),
        pytest.param("docs/usage.md", "Purify audio", set(PURIFIERS.builtins), id="purifiers"),
        pytest.param("docs/evaluation.md", "Attacks", set(ATTACKS.builtins), id="attacks"),
        pytest.param("docs/evaluation.md", "Baseline detectors", set(DETECTORS.builtins), id="detectors"),
    ],
)
def test_manual_lists_builtin_names(page, heading, names):
    assert names <= {span.partition(":")[0] for span in list_code_spans(read_section(page, heading))}


def test_manual_lists_extras():
    extras = tomllib.loads(read_page("pyproject.toml"))["project"]["optional-dependencies"]
    assert set(extras) <= list_code_spans(read_section("docs/usage.md", "Install"))


def test_design_lists_scoring_parameters():
    plans = [
        witness_config.WHISPER_ENGLISH,
        witness_config.WHISPER_NON_ENGLISH,
        witness_config.CTC,
        witness_config.BLACK_BOX,
        witness_config.BLACK_BOX_PHONETIC,
        witness_config.BLACK_BOX_FORCED_DECODING,
    ]
    expected_rows = [(term.weight, term.drift, term.mean_weight) for plan in plans for term in plan.terms]
    rows = re.findall(r"\| ([\d.]+) \| ([\d.]+) \| ([\d.]+) \|\n", read_section("docs/design.md", "The score"))
    assert [tuple(map(float, row)) for row in rows] == expected_rows
