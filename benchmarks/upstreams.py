"""Real speech-to-text servers as the upstream of a proxy, for the benchmarks and for `make test-peers`."""

import os
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from earguard.recognizers import DEFAULT_ASR

HOST = "127.0.0.1"

_STARTUP_TIMEOUT_S = 300
_POLL_INTERVAL_S = 0.05


class UpstreamProcess:
    """A context manager for a server process, which can be killed and restarted on the same port.

    Args:
        command: The program and its arguments, in which `{port}` stands for a free port.
        asr: The value of `--asr` that selects the server, also with `{port}`.
    """

    def __init__(self, command: Sequence[object], asr: str) -> None:
        with socket.create_server((HOST, 0)) as server_socket:
            self._port = server_socket.getsockname()[1]
        self.asr = asr.format(port=self._port)
        self._command = [str(argument).replace("{port}", str(self._port)) for argument in command]

    def __enter__(self) -> Self:
        self.start_process()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.kill_process()

    def start_process(self) -> None:
        """Return once the server accepts connections."""
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        deadline = time.monotonic() + _STARTUP_TIMEOUT_S
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                socket.create_connection((HOST, self._port)).close()
            except ConnectionRefusedError:
                time.sleep(_POLL_INTERVAL_S)
            else:
                return
        self.kill_process()
        raise RuntimeError(f"{' '.join(self._command)} did not listen; its exit status is {self._process.returncode}")

    def kill_process(self) -> None:
        self._process.kill()
        self._process.wait()


@contextmanager
def run_faster_whisper_upstream() -> Iterator[UpstreamProcess]:
    """Run whisper-base in wyoming-faster-whisper, with its fastest settings: int8 and greedy decoding.

    `wyoming-faster-whisper` and `ct2-transformers-converter` must be on the PATH.
    """
    with TemporaryDirectory() as data_directory:
        model_directory = Path(data_directory, "model")
        conversion = ["ct2-transformers-converter", "--model", DEFAULT_ASR, "--output_dir", str(model_directory)]
        subprocess.run([*conversion, "--copy_files", "tokenizer.json"], check=True, capture_output=True)
        command = [
            *("wyoming-faster-whisper", "--uri", f"tcp://{HOST}:{{port}}", "--data-dir", data_directory),
            *("--model", model_directory, "--local-files-only", "--compute-type", "int8", "--beam-size", 1),
            *("--cpu-threads", os.process_cpu_count()),
        ]
        with UpstreamProcess(command, f"wyoming:{HOST}:{{port}}") as upstream:
            yield upstream
