"""Small files made without training."""

import copy
import json
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import gymnasium
import numpy as np
import safetensors.numpy
import torch
from safetensors import safe_open

from peerpl import ImportConfig, Runtime, import_demos, open_demos
from peerpl.demos import writer
from peerpl.demos.episode import Episode
from peerpl.demos.store import Store
from peerpl.envs.registry import resolve
from peerpl.envs.spaces import DiscreteSpace
from peerpl.envs.spec import EnvSpec
from peerpl.offline.snapshot import Snapshot
from peerpl.policies.checkpoint import load_checkpoint, save_checkpoint
from peerpl.policies.header import Header, Training, architecture_for
from peerpl.policies.networks import new_network
from peerpl.policies.upgrade import renamed, sb3_names
from peerpl.runtime.progress import Progress
from peerpl.studies.grid import plan

QUIET = Runtime(quiet=True, threads=1, device="cpu", imports=("toy_envs",))
VECTORS, IMAGES = SimpleNamespace(has_images=False, action_space=None), SimpleNamespace(has_images=True)
REPO = Path(__file__).parents[2]
FORMATS = REPO / "tests" / "formats"


def write_demos(path, env, episodes):
    writer.write_demos(path, episodes, env, {})
    return path


def imported(source, folder, **settings):
    """What an import reports, and the episodes that it wrote."""
    facts = import_demos(source, folder / "imported.h5", ImportConfig(**settings), runtime=QUIET)
    with open_demos(folder / "imported.h5") as demos:
        return facts, list(demos)


def scripted_demos(path, env_id, act, episodes=30):
    """Episodes of a function from observations to actions."""
    env, played = gymnasium.make(env_id, disable_env_checker=True), []
    for seed in range(episodes):
        seen, actions, rewards, ended = [copy.copy(env.reset(seed=seed)[0])], [], [], False
        while not ended:
            actions.append(act(seen[-1]))
            observation, reward, terminated, truncated, _ = env.step(actions[-1])
            seen.append(copy.copy(observation))
            rewards.append(reward)
            ended = terminated or truncated
        played.append({"observations": seen, "actions": actions, "rewards": rewards})
    import_demos(played, path, ImportConfig(env=env_id), runtime=QUIET)
    return path


def matching(path, wrong=lambda: None, env="Match-v0"):
    """Match-v0, where `wrong()` may give an action in place of the right one."""
    return scripted_demos(path, env, lambda seen: seen - 6 if (action := wrong()) is None else action, 60)


def without_environment(demos, path):
    with open_demos(demos) as episodes:
        import_demos(episodes, path, runtime=QUIET)
    return path


def reach(observation):
    return np.float32(observation["goal"] * [1, 2] + [0, 2])


def store_of(reader, budget=2**30):
    with Progress("checking", len(reader), "episodes", quiet=True) as progress:
        return Store(reader, budget, progress)


def stopping_at(step):
    """A context in which cloning is interrupted just after it has saved this step."""
    save = Snapshot.save

    def stopping(snapshot, values):
        save(snapshot, values)
        if values["step"] == step:
            raise KeyboardInterrupt

    return mock.patch.object(Snapshot, "save", stopping)


def under_our_names(sb3_policy):
    """The weights of one with two hidden layers."""
    return {renamed(name, sb3_names(2)): weight for name, weight in sb3_policy.state_dict().items()}


def actor_weights(path):
    return load_checkpoint(path).network.actor.state_dict()


def planned(config, out, modules=None):
    return [point.run for point in plan(config, out, modules or {}, QUIET)]


def tabular_demos(path, counts):
    """One episode in which state s has the label a exactly counts[s][a] times."""
    counts = np.array(counts)
    states, actions = (np.repeat(axis.ravel(), counts.ravel()) for axis in np.indices(counts.shape))
    spaces = DiscreteSpace(n=counts.shape[0]), DiscreteSpace(n=counts.shape[1])
    env = EnvSpec(id="Table-v0", observation_space=spaces[0], action_space=spaces[1])
    return write_demos(path, env, [Episode(stored=states, actions=actions)])


def write_policy(path, env_id, probabilities=None, **env_kwargs):
    """An untrained policy; with `probabilities`, one that has them in every state."""
    env = resolve(env_id, env_kwargs)
    architecture = architecture_for(env, () if env.has_images else (8,))
    network = new_network(env, architecture, seed=0)
    torch.nn.init.normal_(network.actor[-1].weight, std=0.3, generator=torch.Generator().manual_seed(0))
    if probabilities is not None:
        with torch.no_grad():
            network.actor[-1].weight.zero_()
            network.actor[-1].bias.copy_(torch.tensor(probabilities).clamp(min=1e-30).log())
    training = Training(stage="train-expert", config={"seed": 0}, steps=0)
    save_checkpoint(path, Header(env=env, architecture=architecture, training=training), network)
    return path


def edited_checkpoint(source, path, edit):
    """A copy of a checkpoint after `edit(header, weights)`."""
    with safe_open(source, "numpy") as file:
        header = json.loads(file.metadata()["peerpl"])
    weights = {name: array.copy() for name, array in safetensors.numpy.load_file(source).items()}
    del header["weights_sha256"]
    edit(header, weights)
    safetensors.numpy.save_file(weights, path, {"peerpl": json.dumps(header)})
    return path
