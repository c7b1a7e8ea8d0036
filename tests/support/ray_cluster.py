"""A real Ray cluster of two nodes, which listens on loopback and talks to nothing else.

Run as a script, it starts the nodes. It uses Ray's API for several nodes on one machine, since `ray start`
adds a second node only in the mode that looks for an outside address.
"""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

LOOPBACK = {
    # Without this, Ray finds its own address by opening a socket towards 8.8.8.8, and listens on that one.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    # With statistics off, a head still posts one report, which says that they are off.
    "RAY_USAGE_STATS_REPORT_URL": "",
    "RAY_AUTH_TOKEN": secrets.token_hex(),
}


class Node(NamedTuple):
    """`home` is the node's current, home and temporary folder, and is first on its import path."""

    roots: list[psutil.Process]
    home: Path

    def processes(self):
        return with_descendants(self.roots)

    def kill(self):
        kill(self.processes())


class Cluster(NamedTuple):
    process: subprocess.Popen
    address: str
    nodes: list[Node]


def with_descendants(roots):
    found = []
    for root in roots:
        with suppress(psutil.NoSuchProcess):
            found += [root, *root.children(recursive=True)]
    return found


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def two_nodes():
    root = Path(tempfile.mkdtemp(dir="/tmp"))  # short, as Ray's sockets lie in it
    homes = [root / "a", root / "b"]
    with subprocess.Popen(
        [sys.executable, __file__, *homes],
        env={**os.environ, **LOOPBACK, "RAY_TMPDIR": str(root)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as process:
        try:
            address, pids = json.loads(process.stdout.readline())
            nodes = [Node(list(map(psutil.Process, p)), home) for p, home in zip(pids, homes, strict=True)]
            yield Cluster(process, address, nodes)
        finally:
            kill(with_descendants([psutil.Process(process.pid)]))
            shutil.rmtree(root, ignore_errors=True)


def serve(homes):
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    from ray import cluster_utils

    cluster, pids = cluster_utils.Cluster(), []
    head = {"gcs_server_port": free_port(), "include_dashboard": False, "no_monitor": True}
    head["_system_config"] = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 200}  # not 3 s
    for home, settings in zip(homes, (head, {}), strict=True):
        home.mkdir()
        # A head that has no such file asks the clouds' metadata addresses where it is. No variable stops it.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        os.chdir(home)
        os.environ.update(
            HOME=str(home), TMPDIR=str(home), PYTHONPATH=os.pathsep.join([str(home), *sys.path])
        )
        node = cluster.add_node(
            node_ip_address="127.0.0.1", dashboard_agent_listen_port=0, include_log_monitor=False, **settings
        )
        pids.append([process.pid for _, process in node.live_processes()])
    print(json.dumps([cluster.address, pids]), file=answer, flush=True)
    sys.stdin.read()  # if the tests are killed this ends, and Ray stops the nodes on the way out


if __name__ == "__main__":
    serve(list(map(Path, sys.argv[1:])))
