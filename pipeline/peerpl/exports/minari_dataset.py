"""Demonstrations as a Minari dataset, stored losslessly."""

import dataclasses
import json
import os
import re
import stat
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
from peerpl.runtime.interrupts import uninterrupted
from peerpl.runtime.outputs import holding
from peerpl.runtime.progress import warn
from peerpl.runtime.scratch import scratch_in

_FILES = {"main_data.hdf5", "metadata.json"}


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


def _is_own(out: Path) -> bool:
    """Whether the folder holds an export of ours and nothing else."""
    data = out / "data"
    try:
        if set(out.iterdir()) != {data} or data.is_symlink():
            return False
        if {path.name for path in data.iterdir() if path.is_file()} != _FILES or len(os.listdir(data)) > 2:
            return False
        return "peerpl_env" in json.loads((data / "metadata.json").read_bytes())
    except (OSError, ValueError, TypeError):
        return False


def _check_replaceable(out: Path, *, force: bool) -> None:
    """Unlike a file, a folder that is not ours is never replaced, as anything may be in it."""
    with writing(out):
        if not os.path.lexists(out) or (out.is_dir() and not out.is_symlink() and not any(out.iterdir())):
            return
        if out.is_symlink() or not _is_own(out):
            raise PeerPLError(f"{out} exists, and is not PeerPL's own Minari export; choose another name")
        if not force and not all(path.stat().st_mode & stat.S_IWUSR for path in (out, *out.rglob("*"))):
            raise PeerPLError(
                f"{out} exists, and is read-only; choose another name, or add --force to replace it"
            )


def write_minari(demos: Path, out: Path, *, force: bool = False) -> None:
    if not re.fullmatch(r"[-\w]+-v\d+", out.name):
        raise PeerPLError(
            f"Minari names a dataset after its folder, as in my-demos-v0, and '{out.name}' is not such a name"
        )
    _check_replaceable(out, force=force)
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
        with uninterrupted():
            if out.exists():
                out.replace(scratch / "replaced")
            folder.replace(out)
    if absent["final_observation"]:
        warn(REPEATED.format(absent["final_observation"]))
    if absent["rewards"]:
        warn(
            f"{absent['rewards']:,} episodes have no rewards, which Minari needs, so theirs are written as 0"
        )
