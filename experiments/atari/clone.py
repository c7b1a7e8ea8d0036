"""One clone of the demonstrations in a folder, and its scores: clone.py FOLDER XI SEED. XI may be `sqil`.

In each action mode, selection episodes choose among its last checkpoints, and other episodes are reported.
"""

import sys
from pathlib import Path

import peerpl
from peerpl.config.methods import METHODS
from peerpl.config.yaml_files import read_settings
from peerpl.demos.splits import split_file
from peerpl.demos.store import open_store
from peerpl.envs.registry import environment_for
from peerpl.offline.members import members_for
from peerpl.policies.checkpoint import save_checkpoint
from peerpl.runtime.calls import load
from peerpl.runtime.fingerprint import work_key
from peerpl.runtime.resume import resume_folder

params, runtime = read_settings(Path("params.yaml")), peerpl.Runtime(memory_budget=4096)
game, xi, seed = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
out, selection = game / "clones" / f"{xi}-{seed}", params["selection"]
settings = params["sqil"] if xi == "sqil" else {**params["clone"], "xi": float(xi)}

with open_store(game / "demos.h5", runtime) as store:
    config = peerpl.BCConfig(**settings, seed=seed).on(runtime).for_data(store.env, store.reader.steps)
    members = members_for(store, [config], split_file(store, config.validation, seed), runtime)
    where = {"env": environment_for(store.env, None, {}, False)} if xi == "sqil" else {}
    with resume_folder(out, work_key(config.with_secrets(), store.reader.sha256)) as folder:
        train = load(METHODS[config.method].trainer)
        (run,) = train(store, members, runtime, folder, checkpoints=selection["checkpoints"], **where)
        out.mkdir(parents=True, exist_ok=True)
        last = [out / f"{one.header.training.steps}.safetensors" for one in run[-selection["last"] :]]
        for path, checkpoint in zip(last, run[-len(last) :], strict=True):
            save_checkpoint(path, *checkpoint)
        for mode, episodes in params["reported"].items():
            play = peerpl.EvaluateConfig(mode=mode, episodes=episodes, seed=1 + seed, num_envs=20)
            choosing = play.replace(episodes=selection["episodes"], for_selection=True)
            best = max(reversed(last), key=lambda path: getattr(peerpl.evaluate(path, choosing), mode).mean)
            peerpl.evaluate(best, play, out=out / f"{mode}.json")
