"""Demonstrations as a Minari dataset, stored losslessly."""

import dataclasses
import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium
import minari
import numpy as np
from gymnasium import spaces
from minari.data_collector.episode_buffer import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from peerpl.demos.reader import DemosReader
from peerpl.envs.gym_spaces import gym_space
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.exports.complete import REPEATED, all_observations
from peerpl.runtime.files import writing
from peerpl.runtime.outputs import holding
from peerpl.runtime.progress import warn
from peerpl.runtime.scratch import scratch_in


def _gym_spec(env: EnvSpec) -> gymnasium.envs.registration.EnvSpec | None:
    """Gymnasium's Atari lacks our preprocessing, so it would be the wrong environment to name."""
    registered = None if env.atari else gymnasium.registry.get(env.name)
    if registered is None or not isinstance(registered.entry_point, str):
        return None
    kwargs: dict[str, Any] = {**registered.kwargs, **env.kwargs}
    limit = kwargs.pop("max_episode_steps", registered.max_episode_steps)
    return dataclasses.replace(registered, kwargs=kwargs, max_episode_steps=limit)


def _nested(flat: dict[str, Any], kind: type) -> Any:
    """Keys with slashes as dictionaries within dictionaries, which is how Minari reads its groups."""
    tree: dict[str, Any] = {}
    for key, value in flat.items():
        name, _, rest = key.partition("/")
        tree[name] = {**tree.get(name, {}), rest: value} if rest else value
    return kind(
        [(name, _nested(child, kind) if isinstance(child, dict) else child) for name, child in tree.items()]
    )


def _buffers(reader: DemosReader, absent: Counter[str]) -> Iterator[EpisodeBuffer]:
    for index, episode in enumerate(reader):
        last, seen = np.arange(len(episode)) == len(episode) - 1, all_observations(episode, reader.env)
        absent["rewards"] += episode.rewards is None
        absent["final_observation"] += len(episode.stored) == len(episode)
        columns: dict[str, Any] = {
            "observations": _nested(seen, dict) if isinstance(seen, dict) else seen,
            "actions": episode.actions,
            "rewards": np.zeros(len(episode)) if episode.rewards is None else episode.rewards,
            "terminations": last & (episode.ending == "terminated"),
            "truncations": last & (episode.ending == "truncated"),
        }
        yield EpisodeBuffer(id=index, infos={}, **columns)


def write_minari(demos: Path, out: Path) -> None:
    if not re.fullmatch(r"[-\w]+-v\d+", out.name):
        raise PeerPLError(
            f"Minari names a dataset after its folder, as in my-demos-v0, and '{out.name}' is not such a name"
        )
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise PeerPLError(f"{out} exists; remove it, or choose another version number")
    absent: Counter[str] = Counter()
    with (
        DemosReader(demos) as reader,
        holding(out, demos.stat().st_size),
        writing(out),
        scratch_in(out.parent) as scratch,
    ):
        env, folder = reader.env, Path(scratch, out.name).resolve()  # Minari mishandles a relative path
        folder.mkdir()
        observations = gym_space(env.observation_space)
        if isinstance(observations, spaces.Dict):
            observations = _nested(dict(observations.spaces), spaces.Dict)
        storage = MinariStorage.new(
            folder / "data", observations, gym_space(env.action_space), _gym_spec(env), jpeg_encoding=False
        )
        storage.update_episodes(_buffers(reader, absent))
        storage.update_metadata(
            {
                "dataset_id": out.name,
                "minari_version": minari.__version__,
                "peerpl_env": json.dumps({"id": env.id, "kwargs": env.kwargs}),
                "peerpl_absent": [part for part, count in absent.items() if count == len(reader)],
            }
        )
        folder.replace(out)
    if absent["final_observation"]:
        warn(REPEATED.format(absent["final_observation"]))
    if absent["rewards"]:
        warn(
            f"{absent['rewards']:,} episodes have no rewards, which Minari needs, so theirs are written as 0"
        )
