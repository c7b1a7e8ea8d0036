"""The trunk: one BC clone of a file of images, whose encoder all of a comparison's candidates share.

The encoder is nearly all of a clone's cost. With its features of every step on disk, candidates train the
layers after it together, and critics learn, as they do on vectors.
"""

from pathlib import Path

import numpy as np

from peerpl.config.bc import BCConfig
from peerpl.config.compare import FitConfig
from peerpl.config.methods import BASELINE, method_of, weighers_of
from peerpl.demos.splits import Split
from peerpl.demos.store import Store, open_store
from peerpl.errors import PeerPLError
from peerpl.offline.architectures import architecture_of
from peerpl.offline.features import write_features
from peerpl.offline.learning import last_checkpoint, learn
from peerpl.offline.members import members_for
from peerpl.policies.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from peerpl.runtime.compute import computing
from peerpl.runtime.files import writing
from peerpl.runtime.fingerprint import work_key
from peerpl.runtime.resume import resume_folder
from peerpl.runtime.settings import Runtime
from peerpl.selection.workers.fitted import split_for


def _checked(path: Path, store: Store, split: Split, train: BCConfig) -> Checkpoint:
    """A user's clone must favour no candidate, and must not have seen what judges them."""
    header, _ = found = load_checkpoint(path)
    training, learnt = header.training, header.learnt_digests()
    is_of_file = training.demos is not None and training.demos.sha256 == store.reader.sha256
    if not is_of_file or method_of(training.config) != BASELINE or weighers_of(training.config):
        raise PeerPLError("--trunk should be a clone of this file by train-bc --method bc")
    if header.architecture != architecture_of(store, train):
        raise PeerPLError("--trunk has another network; give compare the flags that it was trained with")
    if learnt is None or not np.isin(learnt, store.digests[split.train]).all():
        raise PeerPLError(
            "--trunk learnt from episodes that compare holds out. It needs the same --seed and --validation, "
            "and an environment to play in"
        )
    return found


def fit_trunk(demos: Path, out: Path, config: FitConfig, runtime: Runtime, given: Path | None = None) -> None:
    """Write `FitConfig.trunk_files` in the folder `out`. The clone is trained unless it is `given`."""
    (train,) = config.trains.values()
    with (
        open_store(demos, runtime) as store,
        resume_folder(out, work_key(config.with_secrets(), store.reader.sha256)) as folder,
    ):
        split = split_for(store, config.scorer, train.validation, config.split_seed)
        ours, final = config.trunk_files(folder / "done"), config.trunk_files(out)
        with writing(out):
            for place in (folder / "done", out):
                place.mkdir(parents=True, exist_ok=True)
        if given:
            save_checkpoint(ours["trunk"], *_checked(given, store, split, train))
        elif not ours["trunk"].exists():
            (run,) = learn(store, members_for(store, [train], split, runtime), runtime, folder)
            save_checkpoint(ours["trunk"], *last_checkpoint(run))
        with computing(runtime, store.env) as compute:
            encoder = load_checkpoint(ours["trunk"]).network.encoder.to(compute.device)
            encoder.in_bfloat16 = train.precision == "bf16"
            write_features(
                ours["features"],
                lambda images: encoder(images.to(compute.device)),
                encoder.features_dim,
                store,
                quiet=runtime.quiet,
            )
        with writing(out):
            for name, path in ours.items():
                path.replace(final[name])
