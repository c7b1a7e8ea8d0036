from collections import deque
from unittest import mock

import pytest
import torch

import peerpl
from builders import IMAGES, QUIET, matching, write_policy
from peerpl import PeerPLError, Runtime
from peerpl.execution import pool
from peerpl.runtime import hardware
from peerpl.runtime.compute import computing


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/pod/box", {"pod/memory.max": 2**30, "pod/box/memory.max": "max"}),
        ("3:cpu:/box\n2:memory:/box", {"memory/memory.limit_in_bytes": 2**30}),
    ],
)
def test_the_budget_follows_a_containers_memory_limit(tmp_path, monkeypatch, groups, files):
    for name, content in {"own": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(hardware, "_CGROUPS", tmp_path)
    monkeypatch.setattr(hardware, "_OWN_CGROUPS", tmp_path / "own")
    assert (Runtime().budget_mib(), Runtime().budget_mib(workers=2)) == (256, 128)


def test_threads_and_workers_follow_the_cpu_quota(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("joblib.cpu_count", lambda: 3)
    with computing(Runtime(device="cpu"), IMAGES) as compute:
        assert compute.threads == pool.LocalPool(Runtime(), None, most=64).workers == 3


@pytest.mark.parametrize(("device", "expected"), [("auto", ["4", "7", "4"]), ("cpu", [None] * 3)])
def test_workers_spread_over_the_gpus(monkeypatch, device, expected):
    monkeypatch.setattr(pool, "gpus", lambda: ["4", "7"])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with mock.patch("subprocess.Popen") as start, mock.patch("selectors.DefaultSelector") as selector:
        start.return_value.poll.return_value = None
        selector.return_value.__enter__.return_value.get_map.return_value = {}
        workers = pool.LocalPool(Runtime(device=device), workers=3, most=3)
        list(workers.work(deque([mock.Mock()] * 3)))
        workers.close()
    assert [call.kwargs["env"].get("CUDA_VISIBLE_DEVICES") for call in start.call_args_list] == expected


@pytest.mark.parametrize(("flags", "precision"), [("avx512f avx512_bf16", "bf16"), ("avx512f avx2", "fp32")])
def test_auto_is_bfloat16_only_where_the_processor_has_it(tmp_path, monkeypatch, flags, precision):
    (tmp_path / "cpuinfo").write_text(f"flags\t: fpu {flags}\n")
    monkeypatch.setattr(hardware, "_PROCESSOR", tmp_path / "cpuinfo")
    assert peerpl.BCConfig().on(QUIET).resolved(IMAGES).precision == precision


def test_bfloat16_is_a_stored_setting_that_trains_float32_weights(tmp_path):
    config = peerpl.RecordConfig(episodes=2)
    demos = peerpl.record(write_policy(tmp_path / "e", "Lamp-v0"), tmp_path / "d", config, runtime=QUIET)
    losses = []
    for precision in ("fp32", "bf16"):
        config = peerpl.BCConfig(steps=3, batch_size=8, precision=precision)
        facts = peerpl.inspect(peerpl.train_bc(demos, tmp_path / "p", config, runtime=QUIET))
        assert facts["training"]["config"]["precision"] == precision
        losses.append(facts["curve"][-1]["loss"])
    assert 0 < abs(losses[0] - losses[1]) < 0.01


def test_a_full_gpu_gets_one_line_with_the_flag_to_lower():
    with (
        pytest.raises(PeerPLError, match=r"^the GPU is out of memory; lower --batch-size"),
        computing(QUIET, IMAGES),
    ):
        raise torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB\nand a page more")


def test_cudnn_is_repeatable_during_a_run_and_as_it_was_afterwards():
    with computing(QUIET, IMAGES):
        assert (torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark) == (True, False)
    assert not torch.backends.cudnn.deterministic


def test_sqil_stays_on_the_cpu_that_it_is_given(tmp_path, monkeypatch):
    demos = matching(tmp_path / "d")
    monkeypatch.setattr(
        "stable_baselines3.common.base_class.get_device", asked := mock.Mock(return_value=torch.device("cpu"))
    )
    peerpl.train_bc(demos, tmp_path / "p", peerpl.BCConfig(method="sqil", steps=2), runtime=QUIET)
    assert {str(call.args[0]) for call in asked.call_args_list} == {"cpu"}


def test_no_cloning_step_reads_a_number_back(demos, tmp_path):
    class Counting(torch.overrides.TorchFunctionMode):
        reads = 0

        def __torch_function__(self, function, types, args=(), kwargs=None):
            self.reads += function.__name__ in ("item", "tolist", "numpy", "cpu", "__bool__", "__float__")
            return function(*args, **kwargs or {})

    def reads(steps):
        config = peerpl.BCConfig(steps=steps, xi=0.5, xi_schedule="triangular")
        with Counting() as counting:
            peerpl.train_bc(demos, tmp_path / "p", config, runtime=QUIET)
        return counting.reads

    assert reads(20) == reads(5) > 0
