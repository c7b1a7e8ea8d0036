"""Studies on a real cluster of two nodes, with one CPU each. The last test kills a node."""

import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import psutil
import pytest

import cluster_envs  # noqa: F401 (registers the environment)
import peerpl
from builders import QUIET, planned
from peerpl import PeerPLError, StudyConfig
from peerpl.errors import WriteError
from peerpl.execution.runner import Runner
from processes import wait_until
from ray_cluster import LOOPBACK, free_port, two_nodes

pytestmark = pytest.mark.slow

RUNTIME = QUIET.replace(imports=["cluster_envs"])
STUDY = StudyConfig(
    stage="train-bc",
    input="demos.h5",
    settings={"steps": 20},
    grid={"lr": [0.001, 0.01], "xi": [0, 0.5, 1]},  # two populations
    evaluate={"env": "Held-v0", "episodes": 2},
)


@pytest.fixture(scope="module", autouse=True)
def ray():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in LOOPBACK.items():
            patch.setenv(name, value)
        import ray

        assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER, "ray was imported before LOOPBACK was set"
        yield ray


@pytest.fixture(scope="module")
def cluster(ray):
    with two_nodes() as cluster:
        yield cluster


def until(cluster, condition):
    wait_until(condition, cluster.process)


def on_nodes(cluster, pattern):
    return [path for node in cluster.nodes for path in node.home.glob(pattern)]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_the_cluster_listens_on_loopback_only(cluster):
    sockets = [s for node in cluster.nodes for p in node.processes() for s in p.net_connections()]
    hosts = {address.ip for s in sockets for address in (s.laddr, s.raddr) if address}
    assert hosts
    assert hosts <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


def test_a_nodes_full_disk_stops_the_command(ray, monkeypatch):
    from peerpl.execution.cluster.pool import RayPool

    error = ray.exceptions.RayTaskError("perform", "", WriteError("cannot write p: the disk is full"))
    monkeypatch.setattr(ray, "get", mock.Mock(side_effect=error.as_instanceof_cause()))
    with pytest.raises(WriteError, match=r"^on a node: cannot write p: the disk is full$"):
        RayPool._collect(mock.Mock(_busy={"call": (None, None)}), "call")


def test_a_wrong_address_or_a_missing_package_is_one_line(folder, cli, monkeypatch):
    (folder / "s.yaml").write_text("{stage: train-bc, input: demos.h5}")
    monkeypatch.setattr("peerpl.execution.cluster.connection._PATIENCE", 0.2)

    def error(address):
        status, _, err = cli("study s.yaml --out out --ray-address", address)
        assert (status, err.count("\n")) == (1, 1)
        return err

    assert "no Ray cluster answers" in error(f"127.0.0.1:{free_port()}")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "no Ray cluster answers" in error(f"127.0.0.1:{silent.getsockname()[1]}")
    for address in ("", "local", "127.0.0.1:port", "ray://127.0.0.1:1"):
        assert "HOST:PORT" in error(address)
    monkeypatch.setenv("PEERPL_RAY_ADDRESS", "127.0.0.1:port")
    assert "HOST:PORT" in cli("study s.yaml --out out").err
    monkeypatch.setitem(sys.modules, "ray", None)
    assert "peerpl[ray]" in error("auto")
    assert not (folder / "out").exists()


def test_a_cluster_that_cannot_give_the_same_results_is_refused(ray, cluster, folder, monkeypatch):
    def refused(cause, **changes):
        with pytest.raises(PeerPLError, match=cause):
            peerpl.study(
                "out", STUDY, workers=1, ray_address=cluster.address, runtime=RUNTIME.replace(**changes)
            )

    (folder / "mine").mkdir()
    monkeypatch.syspath_prepend(folder / "mine")
    for place in (folder / "mine", *(node.home for node in cluster.nodes)):
        (place / "edited.py").write_text(f"# {place}")
    (folder / "mine/only_here.py").touch()
    with ray.init(cluster.address, log_to_driver=False):
        refused("needs 2 CPUs on one node, and the Ray cluster's largest has 1", threads=2)
        refused("no node of the Ray cluster has a GPU", device="cuda")
        refused("the module edited on the node .* differs", imports=["edited"])
        refused("the node .* cannot import only_here", imports=["only_here"])
        monkeypatch.setattr("peerpl.execution.cluster.pool.__version__", "0.0")
        refused("PeerPL's code on the node .* differs", imports=[])
        assert ray.is_initialized()
    assert not any(folder.glob("out/runs/*"))


def test_a_runner_fetches_folders_and_ctrl_c_leaves_nothing_on_the_nodes(ray, cluster, folder):
    settings = {"env": "CartPole-v1", "algo": "dqn", "steps": 50, "seeds": 2}
    config = StudyConfig(stage="train-rl", settings=settings, grid={"seed": [0, 2]}, evaluate={"episodes": 1})
    population = planned(config, Path("out"))
    endless = planned(StudyConfig(stage="train-expert", settings={"env": "Held-v0"}), Path("out"))

    def interrupt():
        until(cluster, lambda: on_nodes(cluster, "caught-*"))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    for node in cluster.nodes:
        (node.home / "trap").touch()
    # With the program's own connection, as closing that would stop the workers anyway.
    with ray.init(cluster.address, log_to_driver=False):
        with Runner(RUNTIME, 1, cluster.address, most=2) as runner:
            assert dict(runner.run(population)) == {"seed=0": None, "seed=2": None}
            threading.Thread(target=interrupt, daemon=True).start()
            with pytest.raises(KeyboardInterrupt):
                list(runner.run(endless))
        (note,) = on_nodes(cluster, "caught-*")
        for path in (note, *on_nodes(cluster, "trap")):
            path.unlink()
        until(cluster, lambda: not psutil.pid_exists(int(note.name.partition("-")[2])))
        until(cluster, lambda: not on_nodes(cluster, "peerpl-ray-*"))
    assert not any(run.pending() for run in population)
    peerpl.train_rl("alone", peerpl.RLConfig(**settings, seed=2), runtime=QUIET)
    assert contents("alone").items() < contents("out/runs/seed=2").items()


def test_a_comparison_equals_the_local_one(cluster, folder):
    counts = dict.fromkeys(("seeds", "selection_seeds", "episodes", "selection_episodes"), 1)
    config = peerpl.CompareConfig(steps=6, xis=[1], methods=["peer"], **counts)
    with ThreadPoolExecutor() as threads:
        local = threads.submit(peerpl.compare, "demos.h5", "local", config, workers=1, runtime=RUNTIME)
        assert (
            peerpl.compare("demos.h5", "ray", config, workers=1, ray_address=cluster.address, runtime=RUNTIME)
            == local.result()
        )
    assert contents("ray") == contents("local")


def test_results_equal_the_local_ones_when_a_worker_and_a_node_are_killed(
    ray, cluster, folder, monkeypatch, capsys
):
    head, other = cluster.nodes
    for module in ("parcels", "pool"):
        monkeypatch.setattr(f"peerpl.execution.cluster.{module}.PIECE_BYTES", 10_000)
    pieces, put = [], ray.put
    monkeypatch.setattr(ray, "put", lambda piece: pieces.append(piece) or put(piece))
    for node in cluster.nodes:
        (node.home / "forbidden").write_text(str(folder))
        (node.home / "trap").touch()
    demos = (folder / "demos.h5").read_bytes()

    def sabotage():
        until(cluster, lambda: len(on_nodes(cluster, "caught-*")) == 2)
        copies = [path for path in head.home.glob("peerpl-ray-*/*") if path.is_file() and path.stat().st_size]
        (note,) = head.home.glob("caught-*")
        (worker,) = (process for process in head.processes() if note.name == f"caught-{process.pid}")
        environment, copies = worker.environ(), [path.read_bytes() for path in copies]
        worker.kill()
        other.kill()
        return environment, copies

    with ThreadPoolExecutor() as threads:
        local = threads.submit(peerpl.study, "local", STUDY, workers=1, runtime=RUNTIME)
        killing = threads.submit(sabotage)
        index = peerpl.study("ray", STUDY, ray_address=cluster.address, runtime=RUNTIME.replace(quiet=False))
        assert index == local.result()
        environment, copies = killing.result()
    assert [run.status for run in index.runs] == ["done"] * 6
    assert capsys.readouterr().err.count("study: retrying") == 2
    assert contents("ray") == contents("local")
    assert len(pieces) > 1
    assert [b"".join(pieces)] == copies == [demos]
    assert environment["OMP_NUM_THREADS"] == environment["MKL_NUM_THREADS"] == "1"
    assert not ray.is_initialized()
    until(cluster, lambda: not any(head.home.glob("peerpl-ray-*")))

    monkeypatch.setattr("peerpl.execution.pool.Worker", None)
    assert peerpl.study("ray", STUDY, runtime=RUNTIME) == index
