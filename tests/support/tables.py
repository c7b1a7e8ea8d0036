"""Files with categories, missing values, levels and mixed actions."""

import numpy as np

from builders import QUIET
from peerpl import BCConfig, load_policy, train_bc
from peerpl.demos.episode import Episode
from peerpl.demos.writer import write_demos
from peerpl.envs.field_types import action_space_of
from peerpl.envs.names import Names
from peerpl.envs.spaces import BoxSpace
from peerpl.envs.spec import EnvSpec


def table_env(fields, actions, /, **others):
    return EnvSpec(
        **{
            "id": None,
            "observation_space": BoxSpace(shape=(len(fields) or 1,), dtype="float32"),
            "action_space": action_space_of(actions, (len(actions),), "float32"),
            "inferred": True,
            "names": Names(
                observations=tuple(one.name for one in fields if one.name),
                actions=tuple(one.name for one in actions),
                choices=actions[0].choices if len(actions) == 1 else (),
            ),
            "fields": tuple(fields),
            "action_fields": tuple(actions),
            **others,
        }
    )


def write_table(path, env, rows, actions, rewards=None, length=50):
    """Episodes of `length` steps, from stored rows."""
    rows = np.asarray(rows, env.observation_space.dtype)
    actions = np.asarray(actions, env.action_space.dtype).reshape(len(rows), *env.action_space.shape)
    episodes = [
        Episode(
            stored=rows[start : start + length],
            actions=actions[start : start + length],
            rewards=None if rewards is None else np.asarray(rewards[start : start + length], float),
            ending="terminated",
        )
        for start in range(0, len(rows), length)
    ]
    write_demos(path, episodes, env, {})
    return path


def cloned(demos, **settings):
    """The policy, whose checkpoint is beside the file."""
    out = demos.with_suffix(".safetensors")
    train_bc(demos, out, BCConfig(**{"xi": 0, "steps": 300, **settings}), runtime=QUIET)
    return load_policy(out, seed=0)
