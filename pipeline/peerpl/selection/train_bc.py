"""The `train-bc` stage."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from peerpl.config.bc import BCConfig
from peerpl.config.methods import METHODS
from peerpl.demos.reader import DemosReader
from peerpl.demos.splits import split_file
from peerpl.demos.store import Store, open_store, read_store
from peerpl.envs.user_modules import import_modules
from peerpl.errors import DivergedError
from peerpl.offline.architectures import least_weights
from peerpl.offline.learning import last_checkpoint
from peerpl.offline.members import Member, members_for
from peerpl.offline.snapshot import training_bytes
from peerpl.policies.checkpoint import Checkpoint, save_checkpoint
from peerpl.policies.init import Init
from peerpl.runtime.calls import Call, load
from peerpl.runtime.files import StrPath, write_curve, writing
from peerpl.runtime.fingerprint import work_key
from peerpl.runtime.outputs import claim
from peerpl.runtime.resume import resume_folder
from peerpl.runtime.settings import Runtime
from peerpl.selection.fine_tuning import crediting, env_for, settings_for
from peerpl.selection.needs import check_needs, traits_of
from peerpl.selection.select_xi import Selected, clone_and_select


def _train(
    store: Store, configs: Sequence[BCConfig], runtime: Runtime, folder: Path, **options: Any
) -> list[list[Checkpoint] | DivergedError]:
    """Resolved runs with the same `population`. Each seed has its own split."""
    rows: dict[tuple[float, int], list[int]] = defaultdict(list)
    for row, config in enumerate(configs):
        rows[config.validation, config.seed].append(row)
    members: dict[int, Member] = {}
    for (share, seed), own in rows.items():
        split, resumed = split_file(store, share, seed), folder if len(rows) == 1 else None
        found = members_for(store, [configs[row] for row in own], split, runtime, resumed)
        members.update(zip(own, found, strict=True))
    runs: list[list[Checkpoint] | DivergedError] = load(METHODS[configs[0].method].trainer)(
        store, [members[row] for row in sorted(members)], runtime, folder, **options
    )
    return runs


def _key(reader: DemosReader, configs: Sequence[BCConfig], runtime: Runtime, init: Init | None = None) -> str:
    modules = import_modules(runtime.modules() if configs[0].may_play else ())
    return work_key(
        [config.with_secrets() for config in configs], reader.sha256, modules, init and init.sha256
    )


def write_clone(
    demos: StrPath,
    out: Path,
    config: BCConfig,
    log: StrPath | None,
    runtime: Runtime,
    init: StrPath | None = None,
) -> Selected | None:
    """`train_bc`, returning what it selected if it had to."""
    selected = None
    with ExitStack() as stack:
        reader = stack.enter_context(DemosReader(demos))
        config = config.on(runtime, reader.env)
        config = config if init else config.for_file(reader.env)
        if needs := METHODS[config.method].needs:
            check_needs(f"the method {config.method}", needs, {*traits_of(reader), "simulator"})
        start, options = None if init is None else Init.load(Path(init), None, online=False), {}
        if start:
            options = {"init": start, "env": env_for(start, reader), "view_mask": start.network.view_mask}
            config = settings_for(start, config, reader)
        resolved, inputs = (
            config.for_data(reader.env, reader.steps),
            [demos, *([start.path] if start else [])],
        )
        size = training_bytes(least_weights(reader.env, resolved))
        stack.enter_context(
            claim([(out, "checkpoint"), (log, "learning curve")], inputs, force=runtime.force, size=size)
        )
        folder = stack.enter_context(resume_folder(out, _key(reader, [resolved], runtime, start)))
        store = read_store(reader, runtime)
        if config.selects_xi:
            selected = clone_and_select(store, config, runtime, folder)
            header, network = selected.checkpoint
            header = header.model_copy(update={"mode": selected.mode})
        else:
            header, network = last_checkpoint(*_train(store, [resolved], runtime, folder, **options))
            header = crediting(start, header) if start else header
        save_checkpoint(out, header, network)
        if log is not None:
            write_curve(Path(log), header.curve)
    return selected


def train_together(calls: Sequence[Call[BCConfig]], runtime: Runtime) -> list[DivergedError | None]:
    """For a study, which holds the outputs. Gives the error of each run that diverged."""
    with open_store(calls[0].inputs["demos"], runtime) as store:
        configs = [call.config.for_file(store.env).for_data(store.env, store.reader.steps) for call in calls]
        least_weights(store.env, configs[0])
        with resume_folder(calls[0].out, _key(store.reader, configs, runtime)) as folder:
            runs = _train(store, configs, runtime, folder)
            for call, run in zip(calls, runs, strict=True):
                if not isinstance(run, DivergedError):
                    with writing(call.out):
                        call.out.parent.mkdir(parents=True, exist_ok=True)
                    save_checkpoint(call.out, *run[-1])
    return [run if isinstance(run, DivergedError) else None for run in runs]


def train_bc(
    demos: StrPath,
    out: StrPath,
    config: BCConfig | None = None,
    *,
    init: StrPath | None = None,
    log: StrPath | None = None,
    runtime: Runtime | None = None,
) -> Path:
    """Clone demonstrations, write the checkpoint `out`, and return that path.

    After an interruption, the same call goes on from the last save, and writes the same bytes. SQIL goes on
    too, but with new episodes.

    Args:
        demos: the demonstration file.
        out: the checkpoint to write.
        config: the method and its settings. Without a xi, one is selected.
        init: a checkpoint to fine-tune. It decides the network, and xi is 0 unless it is given.
        log: a CSV file for the learning curves, which the checkpoint holds in any case.
        runtime: how to run.
    """
    runtime = runtime or Runtime()
    if (
        selected := write_clone(demos, Path(out), config or BCConfig(), log, runtime, init)
    ) and not runtime.quiet:
        print(selected, file=sys.stderr)
    return Path(out)


def select_xi(
    demos: StrPath,
    out: StrPath,
    config: BCConfig | None = None,
    *,
    log: StrPath | None = None,
    runtime: Runtime | None = None,
) -> dict[str, Any]:
    """As `train_bc` with `xi="auto"`. Returns `xi`, `step`, `mode` and `selection`."""
    selected = write_clone(
        demos, Path(out), (config or BCConfig()).replace(xi="auto"), log, runtime or Runtime()
    )
    assert selected is not None
    return {
        "xi": selected.xi,
        "step": selected.checkpoint.header.training.steps,
        "mode": selected.mode,
        "selection": selected.selection,
    }
