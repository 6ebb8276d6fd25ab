"""A two-node Ray cluster on loopback. Run it with `python -m tests.helpers.cluster`.

It prints its address, kills the second node when it reads a line from standard input, and shuts down at end of input.
With `--client`, it also starts a Ray Client server, and prints the `ray://` address instead.
"""

import os
import socket
import sys
import tempfile
from unittest.mock import patch

from ray._private.node import Node
from ray.cluster_utils import Cluster

NODE_OPTIONS = {"num_cpus": 1, "object_store_memory": 80_000_000, "node_ip_address": "127.0.0.1"}
HEAD_NODE_OPTIONS = NODE_OPTIONS | {"include_dashboard": False, "no_monitor": True}


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def run_cluster(client_port):
    cluster = Cluster(initialize_head=True, head_node_args=HEAD_NODE_OPTIONS | {"ray_client_server_port": client_port})
    try:
        second_node = cluster.add_node(**NODE_OPTIONS)
        print(cluster.address if client_port is None else f"ray://127.0.0.1:{client_port}", flush=True)
        for _ in sys.stdin:
            cluster.remove_node(second_node, allow_graceful=False)
            print("killed", flush=True)
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    with (
        # Ray starts a dashboard process despite include_dashboard=False, and that process requests cloud metadata.
        patch.object(Node, "start_api_server"),
        # The path of a Unix socket is limited to about 100 bytes.
        tempfile.TemporaryDirectory(dir="/tmp") as temporary_directory,
    ):
        os.environ["RAY_TMPDIR"] = temporary_directory
        run_cluster(find_free_port() if "--client" in sys.argv else None)
