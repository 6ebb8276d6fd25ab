"""Batches on worker processes and on a Ray cluster, including killed processes."""

import os
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from tests.helpers.audio import CLEAN_AUDIO, CLEAN_TEXT, QUICK_BENCH_DIRECTORY, encode_audio
from tests.helpers.cluster_process import start_ray_cluster
from tests.helpers.commands import CLI_COMMAND, parse_json_lines
from tests.helpers.servers import wait_until
from tests.helpers.spy_recognizer import SPY_RECOGNIZER

pytestmark = pytest.mark.slow

REPOSITORY_DIRECTORY = Path(__file__).parents[2]
CLIP_LENGTHS = [24_000, 24_001, 24_002, 24_003]
"""The spy recognizer identifies a clip by its length in samples."""
CHECK_OPTIONS = ["--asr", "deepspeech:small", "--detector", "window", "--json"]
STARTUP_TIMEOUT_S = 200
BENCH_CONFIG = f"""
data = '{QUICK_BENCH_DIRECTORY}'
rate = 0.34
recognizers.deepspeech-small.asr = "deepspeech:small"
clips = {{ calibrate.read = "dev-read[:2]", test.read = "test-read[:2]" }}
attacks.pgd = {{ with = "pgd", snr_db = 20 }}
defences.shifted.use = "python:examples.my_defences:Shifted"
defences.jitter.use = "python:examples.my_defences:Jitter"
"""
"""A small benchmark with an attack and both kinds of plug-in, which the Ray workers must import."""


@dataclass(frozen=True)
class RecognizerSpy:
    """Controls the spy recognizer in all processes, through the files in its directory."""

    directory: Path

    def block_clips(self, clip_lengths):
        for clip_length in clip_lengths:
            (self.directory / f"hold-{clip_length}").touch()

    def reset_state(self):
        """Unblock all clips, and forget all calls."""
        for path in self.directory.iterdir():
            path.unlink()

    def get_caller_pids(self, clip_length="*"):
        return {int(path.name.rpartition("-")[2]) for path in self.directory.glob(f"seen-{clip_length}-*")}


@pytest.fixture
def clip_directory(tmp_path):
    directory = tmp_path / "clips"
    directory.mkdir()
    for clip_length in CLIP_LENGTHS:
        (directory / f"{clip_length}.wav").write_bytes(encode_audio(CLEAN_AUDIO[:clip_length]))
    return directory


@pytest.fixture
def spy(tmp_path, monkeypatch):
    directory = tmp_path / "spy"
    directory.mkdir()
    monkeypatch.setenv("SPY_DIRECTORY", str(directory))
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY_DIRECTORY), prepend=os.pathsep)
    return RecognizerSpy(directory)


@pytest.fixture
def ray_cluster(spy):
    """It depends on `spy` to inherit its environment variables."""
    with start_ray_cluster() as cluster:
        yield cluster


def build_attack_arguments(clip_directory, output_directory):
    attack_options = ["--with", "mooa", "--snr", 0, "--steps", 30, "--asr", SPY_RECOGNIZER]
    return ["attack", clip_directory, *attack_options, "--out", output_directory, "--json"]


def start_cli(*arguments):
    return subprocess.Popen([*CLI_COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, text=True)


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def read_wav_files(directory):
    return {path.name: path.read_bytes() for path in directory.glob("*.wav")}


@pytest.mark.extended
def test_attack_resumes_after_sigkill(run_cli, clip_directory, spy, tmp_path):
    output_directory = tmp_path / "out"
    arguments = build_attack_arguments(clip_directory, output_directory)
    blocked_length = CLIP_LENGTHS[0]
    spy.block_clips([blocked_length])
    with start_cli(*arguments, "--jobs", 2) as process:
        try:
            wait_until(lambda: len(read_wav_files(output_directory)) == 3, STARTUP_TIMEOUT_S)
            wait_until(lambda: spy.get_caller_pids(blocked_length), STARTUP_TIMEOUT_S)
        finally:
            process.kill()
    wait_until(lambda: all(map(has_exited, spy.get_caller_pids())))
    spy.reset_state()

    status, stdout, _ = run_cli(*arguments)
    assert status == 0
    assert [length for length in CLIP_LENGTHS if spy.get_caller_pids(length)] == [blocked_length]
    assert [int(Path(record["out"]).stem) for record in parse_json_lines(stdout)] == CLIP_LENGTHS

    run_cli(*build_attack_arguments(clip_directory, tmp_path / "uninterrupted"), "--jobs", 1)
    assert read_wav_files(output_directory) == read_wav_files(tmp_path / "uninterrupted")

    _, _, stderr = run_cli(*arguments, "--seed", 1)
    assert "not from this same run" in stderr


@pytest.mark.extended
def test_ray_commands_complete_after_node_and_worker_failure(run_cli, clip_directory, spy, ray_cluster, tmp_path):
    output_directory = tmp_path / "out"
    ray_option = ["--ray", ray_cluster.address]
    spy.block_clips(CLIP_LENGTHS)
    with start_cli(*build_attack_arguments(clip_directory, output_directory), *ray_option) as process:
        try:
            wait_until(lambda: len(spy.get_caller_pids()) == 2, STARTUP_TIMEOUT_S)
            ray_cluster.kill_second_node()
            wait_until(lambda: any(map(has_exited, spy.get_caller_pids())), STARTUP_TIMEOUT_S)
            surviving_pid = next(pid for pid in spy.get_caller_pids() if not has_exited(pid))
            os.kill(surviving_pid, signal.SIGKILL)
        finally:
            spy.reset_state()
        records = parse_json_lines(process.stdout.read())
    assert [record["success"] for record in records] == [True] * len(CLIP_LENGTHS)
    run_cli(*build_attack_arguments(clip_directory, tmp_path / "local"), "--jobs", 1)
    assert read_wav_files(output_directory) == read_wav_files(tmp_path / "local")

    check_arguments = ["check", output_directory, "missing.wav", *CHECK_OPTIONS]
    with start_cli(*check_arguments, *ray_option) as process:
        _, local_stdout, _ = run_cli(*check_arguments)
        assert parse_json_lines(process.stdout.read()) == parse_json_lines(local_stdout)

    config_path = tmp_path / "bench.toml"
    config_path.write_text(BENCH_CONFIG)
    directory_options = ["--out", tmp_path / "bench", "--cache", tmp_path / "cache"]
    with start_cli("bench", config_path, *directory_options, *ray_option) as process:
        stdout = process.stdout.read()
    assert process.returncode == 0
    assert "| jitter |" in stdout


def test_check_with_workers_matches_single_process(run_cli, clip_directory):
    (clip_directory / "24001b.wav").write_bytes(CLEAN_TEXT.encode())
    status, stdout, _ = run_cli("check", clip_directory, *CHECK_OPTIONS, "--jobs", 2)
    expected_status, expected_stdout, _ = run_cli("check", clip_directory, *CHECK_OPTIONS)
    assert status == expected_status
    assert stdout == expected_stdout
    assert ["error" in record for record in parse_json_lines(stdout)] == [False, False, True, False, False]
