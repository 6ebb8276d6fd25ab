import gc
import json
import signal
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import psutil
import pytest

from earguard.serve.server import run_servers
from tests.helpers.audio import CLEAN_AUDIO, CLEAN_TEXT
from tests.helpers.servers import run_server_process, wait_until
from tests.serve.clients import CLEAN_WAV, SILENT_WAV, get_queue_size, open_upload


@pytest.mark.slow
@pytest.mark.extended
def test_worker_processes_recover_from_crash_and_finish_on_sigterm(mock_recognizer, tmp_path):
    """All steps are in one test, because starting the processes takes most of its time."""
    with (
        run_server_process("--asr", mock_recognizer.asr, "--workers", 2, cwd=tmp_path) as (server, process),
        ThreadPoolExecutor() as executor,
    ):
        workers = psutil.Process(process.pid).children()
        assert len(workers) == 2
        assert len(mock_recognizer.clips) == 1, "the upstream is probed at startup"
        assert server.post_audio(CLEAN_WAV, language="klingon").status_code == 400

        mock_recognizer.response_allowed.clear()
        with open_upload(server, CLEAN_WAV):
            wait_until(lambda: len(mock_recognizer.clips) == 2)
        wait_until(lambda: get_queue_size(server) == 0)

        requests = [executor.submit(server.post_audio, CLEAN_WAV) for _ in workers]
        wait_until(lambda: len(mock_recognizer.clips) == 4)
        workers[0].kill()
        mock_recognizer.response_allowed.set()
        assert sorted(request.result().status_code for request in requests) == [200, 500]
        assert server.post_audio(SILENT_WAV).status_code == 200
        assert server.get("/readyz").status_code == 200
        wait_until(lambda: len(psutil.Process(process.pid).children()) == 2)
        workers = psutil.Process(process.pid).children()

        mock_recognizer.response_allowed.clear()
        http_request = executor.submit(server.post_audio, CLEAN_WAV)
        wyoming_request = executor.submit(server.send_speech, CLEAN_AUDIO)
        wait_until(lambda: get_queue_size(server) == 2)
        process.send_signal(signal.SIGTERM)
        mock_recognizer.response_allowed.set()
        assert http_request.result().json()["text"] == CLEAN_TEXT
        assert wyoming_request.result().data["text"] == CLEAN_TEXT
        assert process.wait(60) == 0
        assert not any(worker.is_running() for worker in workers)
        assert [json.loads(line)["code"] for line in process.stderr] == ["usage", "abandoned", "internal", "internal"]
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
def test_serve_fails_at_startup_if_upstream_rejects_request(run_cli, mock_recognizer):
    mock_recognizer.text = None
    mock_recognizer.error_status = 404
    mock_recognizer.response_fields = {"detail": "no such model"}
    status, _, stderr = run_cli("serve", "--port", 0, "--asr", mock_recognizer.asr)
    assert status == 2
    assert "HTTP status 404: no such model" in stderr


def test_run_servers_unfreezes_gc_after_exception(monkeypatch):
    mock_gc = Mock(spec=gc)
    monkeypatch.setattr("earguard.serve.server.gc", mock_gc)
    monkeypatch.setattr("earguard.serve.memory.gc", mock_gc)
    monkeypatch.setattr("earguard.serve.server.signal", Mock(spec=signal))
    monkeypatch.setattr("earguard.serve.server.serve_protocols", Mock(side_effect=OSError("startup failed")))
    with pytest.raises(OSError, match="startup failed"):
        run_servers(app=Mock(), service=Mock(), http_socket=Mock(), wyoming_socket=None)
    mock_gc.unfreeze.assert_called_once()
