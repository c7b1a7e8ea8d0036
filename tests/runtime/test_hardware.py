from collections import deque
from unittest import mock

import pytest
import torch

import peerpl
from builders import IMAGES, QUIET, matching, scripted_demos, write_policy
from peerpl import PeerPLError, Runtime
from peerpl.execution import pool
from peerpl.execution.jobs import perform
from peerpl.execution.runner import Runner, split_runtime
from peerpl.runtime import hardware
from peerpl.runtime.compute import computing, repeatable_cudnn


def pretend_groups(folder, monkeypatch, groups, files):
    for name, content in {"own": groups, **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{content}\n")
    monkeypatch.setattr(hardware, "_CGROUPS", folder)
    monkeypatch.setattr(hardware, "_OWN_CGROUPS", folder / "own")


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/user/job", {"user/cpu.max": "250000 100000", "user/job/cpu.max": "max 100000"}, 3),
        ("3:cpu,cpuacct:/job", {"cpu/job/cpu.cfs_quota_us": 50, "cpu/job/cpu.cfs_period_us": 100}, 1),
        ("3:cpu:/job", {"cpu/job/cpu.cfs_quota_us": -1, "cpu/job/cpu.cfs_period_us": 100}, 16),
    ],
)
def test_a_quota_below_the_root_group_counts(tmp_path, monkeypatch, groups, files, cores):
    pretend_groups(tmp_path, monkeypatch, groups, files)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("joblib.cpu_count", lambda: 16)
    assert hardware.available_cores() == cores


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/pod/box", {"pod/memory.max": 2**30, "pod/box/memory.max": "max"}),
        ("3:cpu:/box\n2:memory:/box", {"memory/memory.limit_in_bytes": 2**30}),
    ],
)
def test_the_budget_follows_a_containers_memory_limit(tmp_path, monkeypatch, groups, files):
    pretend_groups(tmp_path, monkeypatch, groups, files)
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


@pytest.mark.parametrize(
    ("device", "has_images", "asked", "expected"),
    [
        ("auto", True, None, (2, 8)),
        ("cuda", False, None, (2, 8)),
        ("auto", False, None, (16, 1)),
        ("cpu", True, None, (16, 1)),
        ("cuda", True, 8, (8, 2)),
    ],
)
def test_a_gpu_gets_two_workers(monkeypatch, device, has_images, asked, expected):
    monkeypatch.setattr(pool, "gpus", lambda: ["0"])
    monkeypatch.setattr(pool, "available_cores", lambda: 16)
    with Runner(
        Runtime(device=device).for_inputs(mock.Mock(has_images=has_images)), asked, most=64
    ) as runner:
        assert (runner._pool.workers, runner._pool.threads) == expected


def test_the_device_that_trains_decides_the_precision(tmp_path, monkeypatch, done):
    monkeypatch.setattr("peerpl.runtime.settings.has_bfloat16", lambda device: device != "cpu")
    auto = Runtime(quiet=True)
    assert peerpl.BCConfig().on(auto, IMAGES).precision == "bf16"
    assert peerpl.BCConfig().on(split_runtime(auto, "cluster")[1], IMAGES).precision == "fp32"
    demos = scripted_demos(tmp_path / "d", "Pendulum-v1", lambda seen: seen[:1], episodes=2)
    settings = {"head": "flow", "steps": 1, "xi": 0, "hidden": [8]}
    peerpl.train_bc(demos, tmp_path / "p.safetensors", peerpl.BCConfig(**settings), runtime=auto)
    config = peerpl.StudyConfig(stage="train-bc", input=demos, settings=settings, evaluate=None)
    peerpl.study(tmp_path / "s", config, runtime=auto)
    trained = [peerpl.inspect(path)["training"]["config"] for path in tmp_path.rglob("*.safetensors")]
    assert [one["precision"] for one in trained] == ["fp32", "fp32"]


def test_a_driver_without_a_gpu_finishes_a_comparison_on_cuda_workers(demos, tmp_path, monkeypatch):
    devices = set()

    def work(waiting):
        while waiting:
            devices.add((job := waiting.popleft()).runtime.device)
            yield job, perform(job.model_copy(update={"runtime": job.runtime.replace(device="cpu")}))

    monkeypatch.setattr(Runner, "_open_pool", lambda _: mock.Mock(workers=1, work=work))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    config = peerpl.CompareConfig(
        methods=["bc"], steps=2, seeds=2, selection_seeds=1, offline=True, scorer="agreement"
    )
    found = peerpl.compare(
        demos, tmp_path, config, ray_address="mocked", runtime=QUIET.replace(device="cuda")
    )
    assert (devices, bool(found["differences"])) == ({"cuda"}, True)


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


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="torch is older than 2.9")
@pytest.mark.parametrize("chosen", ["ieee", "tf32"])
def test_a_program_may_set_torchs_fp32_precision(demos, tmp_path, monkeypatch, chosen):
    monkeypatch.setattr(torch.backends, "fp32_precision", chosen)
    peerpl.train_bc(demos, tmp_path / "p", peerpl.BCConfig(steps=1, xi=0), runtime=QUIET)
    convolutions = mock.Mock(fp32_precision=chosen)  # torch's own cannot be set back to unset
    monkeypatch.setattr(torch.backends.cudnn, "conv", convolutions)
    with repeatable_cudnn(torch.device("cuda")):
        assert convolutions.fp32_precision == "ieee"
    assert convolutions.fp32_precision == chosen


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
