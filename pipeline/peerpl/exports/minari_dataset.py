"""Demonstrations as a Minari dataset, stored losslessly."""

import json
import os
import re
import stat
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

import minari
import numpy as np
from gymnasium import spaces
from minari.data_collector.episode_buffer import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from peerpl.demos.episode import Episode
from peerpl.demos.reader import DemosReader
from peerpl.envs.gym_spaces import gym_space
from peerpl.envs.masks import MASK_KEY
from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.exports.complete import NO_FINAL, all_observations, require_plain_numbers
from peerpl.exports.minari_environment import LOCAL_PATH, own_record, recoverable
from peerpl.exports.minari_hdf5 import write_episodes
from peerpl.runtime.files import writing
from peerpl.runtime.interrupts import uninterrupted
from peerpl.runtime.outputs import check_distinct, holding
from peerpl.runtime.progress import warn
from peerpl.runtime.scratch import scratch_in

_OWN_PATH = re.compile(r"data(/main_data\.hdf5|(/\d+)?(/metadata\.json)?|/\d+/part-\d+\.arrow)")
# Minari takes each of Arrow's batches for an episode, and Arrow cuts a batch at this many rows.
_ARROW_ROWS = 2**15
_DESCRIPTION = (
    "Exported by PeerPL. A reward or a final observation that was not recorded is NaN, or for integers the "
    "least of their type. An episode with neither flag on its last step ended for an unknown reason."
)
_NO_REWARDS = "{:,} episodes have no rewards, so theirs are NaN"
_NOISY = " The actions are a supervisor's labels or noisy ones, not those that the environment received."


def _nested(flat: Mapping[str, spaces.Space[Any]]) -> spaces.Dict:
    """Our keys join nested dictionaries with slashes. Those that cannot have come from one stay whole."""
    groups: dict[str, dict[str, spaces.Space[Any]]] = {}
    for key, space in flat.items():
        name, _, rest = key.partition("/")
        if not name or not rest or name in flat:
            name, rest = key, ""
        groups.setdefault(name, {})[rest] = space
    return spaces.Dict([(name, one[""] if "" in one else _nested(one)) for name, one in groups.items()])


def _own_spaces(env: EnvSpec) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
    seen = gym_space(env.observation_space)
    return _nested(seen.spaces) if isinstance(seen, spaces.Dict) else seen, gym_space(env.action_space)


def _suits_hdf5(space: spaces.Space[Any]) -> bool:
    """HDF5 reads a key as a path."""
    children = space.spaces.items() if isinstance(space, spaces.Dict) else ()
    return all("/" not in key and key not in ("", ".") and _suits_hdf5(child) for key, child in children)


def _arranged(parts: Mapping[str, Array], space: spaces.Dict, prefix: str = "") -> dict[str, Any]:
    return {
        key: _arranged(parts, child, f"{prefix}{key}/")
        if isinstance(child, spaces.Dict)
        else parts[prefix + key]
        for key, child in space.spaces.items()
    }


def _buffer(index: int, episode: Episode, env: EnvSpec, space: spaces.Space[Any]) -> EpisodeBuffer:
    last = np.arange(len(episode)) == len(episode) - 1
    seen: Any = all_observations(episode, env.observation_space)
    columns: dict[str, Any] = {
        "observations": _arranged(seen, space) if isinstance(space, spaces.Dict) else seen,
        "actions": episode.actions,
        "rewards": np.full(len(episode), np.nan) if episode.rewards is None else episode.rewards,
        "terminations": last & (episode.ending == "terminated"),
        "truncations": last & (episode.ending == "truncated"),
    }
    infos = {}
    if (masks := episode.action_masks) is not None:  # nothing says what was legal at the end
        infos[MASK_KEY] = np.concatenate([masks, np.ones_like(masks[:1])]).astype(np.int8)
    return EpisodeBuffer(id=index, infos=infos, **columns)


def _episode_names(reader: DemosReader) -> dict[int, dict[str, str]]:
    return {
        index: {"name": PureWindowsPath(name).name if LOCAL_PATH.match(name) else name}
        for index in range(len(reader))
        if (name := reader.name_of(index))
    }


def _store(reader: DemosReader, folder: Path) -> list[str]:
    """Write the dataset. Returns what its user should be told that it lacks."""
    env, spec, found, notes = reader.env, None, None, []
    try:
        spec, found = recoverable(env) if env.id else (None, None)
    except PeerPLError as error:
        notes.append(f"Minari's recover_environment() will not build {env.name}: {error}")
    observations, actions = found or _own_spaces(env)
    data_format = "hdf5" if _suits_hdf5(observations) else "arrow"
    if data_format == "arrow" and any(len(one.actions) >= _ARROW_ROWS for one in reader):
        raise PeerPLError(
            "a key with a slash needs Minari's Arrow format, which cannot read back an episode of "
            f"{_ARROW_ROWS:,} steps or more; rename the key"
        )
    metadata = {
        "dataset_id": folder.name,
        "minari_version": minari.__version__,
        "description": _DESCRIPTION
        + _NOISY * bool(reader.executed != "actions" or reader.has("executed_actions").any()),
        "peerpl_env": json.dumps(own_record(env)),
        "peerpl_steps": reader.steps,
    }
    if spec and env.registration and env.registration.requirements:
        metadata["requirements"] = list(env.registration.requirements)
    absent: Counter[str] = Counter()

    def buffers() -> Iterator[EpisodeBuffer]:
        for index, episode in enumerate(reader):
            allow_interrupt()
            absent[NO_FINAL] += len(episode.stored) == len(episode)
            absent[_NO_REWARDS] += episode.rewards is None
            yield _buffer(index, episode, env, observations)

    folder.mkdir()
    # h5py can swallow a KeyboardInterrupt, so that waits for the gap between two episodes.
    with uninterrupted() as allow_interrupt:
        storage = MinariStorage.new(
            folder / "data", observations, actions, spec, data_format, jpeg_encoding=False
        )
        names = _episode_names(reader)
        if data_format == "hdf5":
            metadata |= write_episodes(folder / "data", buffers(), names) | {
                "dataset_size": storage.get_size()
            }
        else:
            storage.update_episodes(buffers())
            storage.update_episode_metadata(names.values(), names)
        storage.update_metadata(metadata)
    return notes + [note.format(count) for note, count in absent.items() if count]


def _own_metadata(out: Path) -> dict[str, Any] | None:
    """None unless the folder holds an export of ours and nothing else."""
    try:
        metadata = dict(json.loads((out / "data" / "metadata.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
    is_own = "peerpl_env" in metadata and all(
        _OWN_PATH.fullmatch(path.relative_to(out).as_posix()) and not path.is_symlink()
        for path in out.rglob("*")
    )
    return metadata if is_own else None


def _check_replaceable(out: Path, *, force: bool) -> None:
    """As for any output, `force` replaces a file, but never a folder that may hold anything."""
    if not os.path.lexists(out) or (out.is_dir() and not out.is_symlink() and not any(out.iterdir())):
        return
    if out.is_file() or not out.exists():
        fault = "is not a folder"
    elif out.is_symlink() or (metadata := _own_metadata(out)) is None:
        raise PeerPLError(f"{out} exists, and is not just a Minari export of PeerPL's; choose another name")
    elif metadata.get("total_steps") != metadata.get("peerpl_steps", metadata.get("total_steps")):
        fault = "has had episodes added since PeerPL wrote it"
    elif not all(path.stat().st_mode & stat.S_IWUSR for path in (out, *out.rglob("*"))):
        fault = "is read-only"
    else:
        return
    if not force:
        raise PeerPLError(f"{out} exists, and {fault}; choose another name, or add --force to replace it")


def _set_aside(out: Path, scratch: Path) -> None:
    """A read-only folder can be neither moved nor emptied."""
    for folder in (out, *out.rglob("*")) if out.is_dir() else ():
        if folder.is_dir():
            folder.chmod(folder.stat().st_mode | stat.S_IRWXU)
    out.replace(scratch / "replaced")


def write_minari(demos: Path, out: Path, *, force: bool = False) -> None:
    if not re.fullmatch(r"[-\w]+-v\d+", out.name):
        raise PeerPLError(
            f"Minari names a dataset after its folder, as in my-demos-v0, and '{out.name}' is not such a name"
        )
    check_distinct([out], [demos])
    with DemosReader(demos) as reader:
        require_plain_numbers(reader.env, "Minari")
        size = reader.steps * reader.env.observation_bytes  # Minari compresses nothing
        with holding(out, size), writing(out), scratch_in(out.parent) as scratch:
            _check_replaceable(out, force=force)
            folder = (scratch / out.name).resolve()  # Minari mishandles a relative path
            notes = _store(reader, folder)
            with uninterrupted():
                _check_replaceable(out, force=force)  # a long export leaves time to put files there
                if os.path.lexists(out):
                    _set_aside(out, scratch)
                folder.replace(out)
    for note in notes:
        warn(note)
