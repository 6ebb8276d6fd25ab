"""Starting the Ray cluster of `tests.helpers.cluster` in a subprocess."""

import secrets
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

_LOOPBACK_ENVIRONMENT = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}


@dataclass(frozen=True)
class RayCluster:
    process: subprocess.Popen
    address: str

    def kill_second_node(self):
        print(file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "killed\n"


@contextmanager
def start_ray_cluster(*options):
    """Yield a two-node cluster on the loopback interface. Its token is in the environment until the context ends."""
    environment = _LOOPBACK_ENVIRONMENT | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    command = [sys.executable, "-m", "tests.helpers.cluster", *options]
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            address = process.stdout.readline().strip()
            assert address.removeprefix("ray://").startswith("127.0.0.1:")
            yield RayCluster(process, address)
