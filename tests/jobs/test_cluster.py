import os
import sys
from types import ModuleType
from unittest.mock import Mock

import numpy as np
import pytest

import earguard
from earguard.errors import ModelError, UsageError
from earguard.jobs.cluster import connect_to_ray
from tests.helpers.audio import CLEAN_AUDIO, OTHER_AUDIO, QUICK_BENCH_DIRECTORY
from tests.helpers.cluster_process import start_ray_cluster
from tests.helpers.notebook import run_cell

NOTEBOOK_CELL = """
def transcribe_level(clip):
    return "loud" if clip.std() > 0.2 else "quiet"

def amplify(task):
    return 10 * task.carrier

def measure_level(clip, heard):
    return clip.std()
"""


@pytest.fixture
def fake_ray(monkeypatch):
    ray = Mock(**{"is_initialized.return_value": False})
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    return ray


@pytest.mark.parametrize(("address", "expects_hint"), [("127.0.0.1:6379", True), ("ray://127.0.0.1:10001", False)])
def test_connect_to_ray_unreachable_address(fake_ray, address, expects_hint):
    fake_ray.init.side_effect = ConnectionError("timeout")
    with pytest.raises(UsageError, match="cannot reach a Ray cluster") as error_info, connect_to_ray(address):
        pass
    assert ("use ray://HOST:10001" in str(error_info.value)) is expects_hint


def test_connect_to_ray_keeps_existing_connection(fake_ray):
    fake_ray.is_initialized.return_value = True
    with connect_to_ray("auto"):
        pass
    fake_ray.init.assert_not_called()
    fake_ray.shutdown.assert_not_called()


@pytest.mark.slow
@pytest.mark.extended
def test_attack_and_benchmark_through_ray_client(monkeypatch, tmp_path):
    variables = run_cell(NOTEBOOK_CELL)
    clips = [CLEAN_AUDIO, np.zeros(16_000, np.float32), OTHER_AUDIO]
    options = {"asr": variables["transcribe_level"], "sample_rate": 16_000}
    driver_module = ModuleType("driver_only_module")
    monkeypatch.setitem(sys.modules, driver_module.__name__, driver_module)
    exec(NOTEBOOK_CELL, vars(driver_module))

    with start_ray_cluster("--client") as cluster, connect_to_ray(cluster.address) as ray:
        assert ray.util.client.ray.is_connected()
        reports = earguard.attack(clips, variables["amplify"], ray=cluster.address, **options)
        with pytest.raises(ModelError, match="install it on every node"):
            earguard.attack(CLEAN_AUDIO, driver_module.amplify, ray=cluster.address, **options)
        benchmark_report = earguard.benchmark(
            asr=variables["transcribe_level"],
            attacks=variables["amplify"],
            defenses=variables["measure_level"],
            data=QUICK_BENCH_DIRECTORY,
            calibration_clips="dev-read[:1]",
            clips="test-read[:1]",
            rate=0.5,
            cache=tmp_path,
            ray=cluster.address,
        )

    assert [report.success for report in reports] == [True, False, True]
    assert isinstance(reports[1].error, UsageError)
    local_reports = earguard.attack(clips, variables["amplify"], **options)
    assert [report.wav for report in reports] == [report.wav for report in local_reports]
    assert benchmark_report.records[-1]["defences"]["measure_level"]["verdict"] == "attacked"
