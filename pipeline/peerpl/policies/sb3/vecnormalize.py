"""The observation statistics that stable-baselines3's VecNormalize keeps in a pickle beside a model."""

import pickle
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from peerpl.envs.spaces import Array, DictSpace, ObservationSpace
from peerpl.errors import PeerPLError
from peerpl.runtime.files import StrPath
from peerpl.runtime.inputs import check_input

MAX_PICKLE_BYTES = 256 * 2**20
NONE = "none"

_NUMPY = {"dtype", "ndarray", "_reconstruct", "_frombuffer", "scalar"}


class Normalisation(NamedTuple):
    """Flat, in the environment's order. The policy sees (x - mean) / std, clipped to `clip` either way."""

    mean: Array
    std: Array
    clip: Array


def _is_vecnormalize(path: Path) -> bool:
    if not path.is_file():
        return False
    if path.suffix in (".pkl", ".pickle") and re.search(r"vec_?norm", path.name, re.IGNORECASE):
        return True
    try:
        with path.open("rb") as file:
            head = file.read(200)
    except OSError:
        return False
    return head.startswith(b"\x80") and b"VecNormalize" in head


def find_vecnormalize(model: Path, named: StrPath | None) -> Path | None:
    """The file that the user named, or else the one that lies with `model`."""
    if named is not None:
        return None if named == NONE else Path(named)
    # The SB3 zoo keeps it one folder down, beside the run's config.yml.
    nested = [path for path in model.parent.glob("*/vecnormalize.pkl") if not any(path.parent.glob("*.zip"))]
    found = sorted(filter(_is_vecnormalize, [*model.parent.iterdir(), *nested]))
    # SB3's CheckpointCallback writes NAME_vecnormalize_N_steps.pkl beside NAME_N_steps.zip.
    twins = [path for path in found if path.stem.replace("_vecnormalize", "") == model.stem]
    if len(found := twins or found) > 1:
        raise PeerPLError(
            f"{len(found)} VecNormalize files lie beside {model}, such as {found[0].name}; "
            f"name the model's own with --vecnormalize FILE, or give --vecnormalize {NONE}"
        )
    return found[0] if found else None


class _Inert:
    """Stands in for every class but NumPy's arrays, so the packages that wrote the file are not needed."""

    state: Any = None

    def __init__(self, *_: object, **__: object) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: object, value: object) -> None:
        pass


class _StatisticsOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _NUMPY:
            older = module.replace("numpy.core", "numpy._core") if hasattr(np, "_core") else module
            return super().find_class(older, name)
        return dict if (module, name) == ("collections", "OrderedDict") else _Inert


def read_vecnormalize(path: Path, space: ObservationSpace, *, trusted: bool) -> Normalisation | None:
    """None if the file normalises only rewards."""
    if check_input(path) > MAX_PICKLE_BYTES:
        raise PeerPLError(
            f"{path} is past the limit of {MAX_PICKLE_BYTES // 2**20} MiB for a VecNormalize file"
        )
    if not trusted:
        raise PeerPLError(
            f"the model needs its normalisation, and {path} is a pickle. If you trust that file, "
            f"add --trust-pickle; if it belongs to another model, add --vecnormalize {NONE}"
        )
    try:
        with path.open("rb") as file:
            state = _StatisticsOnly(file).load().state
        if not state["norm_obs"]:
            return None
        if isinstance(space, DictSpace):
            parts = [_flat(state, state["obs_rms"].get(part.key), part.shape) for part in space.parts]
            return Normalisation(*map(np.concatenate, zip(*parts, strict=True)))
        return _flat(state, state["obs_rms"], space.shape)
    except Exception as error:  # a pickle can fail in any way
        raise PeerPLError(f"{path} holds no VecNormalize statistics for {space}: {error}") from None


def _flat(state: dict[str, Any], running: _Inert | None, shape: tuple[int, ...]) -> Normalisation:
    if running is None:  # a key that was left as it is
        return Normalisation(*(np.full(shape, value).ravel() for value in (0.0, 1.0, np.inf)))
    mean, variance = (np.asarray(running.state[name], float) for name in ("mean", "var"))
    if len(shape) == 3 and mean.shape != shape == (*mean.shape[1:], mean.shape[0]):
        # VecTransposeImage stood inside VecNormalize.
        mean, variance = (np.moveaxis(values, 0, 2) for values in (mean, variance))
    if not mean.shape == variance.shape == shape:
        raise ValueError(f"they have the shape {mean.shape}")
    return Normalisation(
        mean.ravel(),
        np.sqrt(variance + state["epsilon"]).ravel(),
        np.full(mean.size, float(state["clip_obs"])),
    )
