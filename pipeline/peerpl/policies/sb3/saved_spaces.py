"""A stable-baselines3 model's own spaces, from the readable copies that its zip has beside their pickles."""

import ast
import re
from typing import Any, NamedTuple

import numpy as np

from peerpl.envs.actions import ActionCoding
from peerpl.envs.spaces import Array, BoxSpace
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError

# A dictionary's entry as Python prints it: 'key': Box(0, 255, (7, 7, 3), uint8), or with a comma.
_ENTRY = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")[:,] (\w+)\(((?:[^()]|\([^()]*+\))*+)\)""")


class SavedPart(NamedTuple):
    """An observation, or one key of a dictionary, as a model takes it.

    Attributes:
        sizes: for a Discrete or MultiDiscrete, how many values each entry has. SB3 one-hot encodes them.
        is_image: whether it is a grid of bytes from 0 to 255, which SB3 scales however small it is.
        abridged: whether there were too many `sizes` to print.
    """

    shape: tuple[int, ...]
    sizes: tuple[int, ...] = ()
    is_image: bool = False
    abridged: bool = False

    def __str__(self) -> str:
        if self.sizes:
            return f"MultiDiscrete({list(self.sizes)})" if self.shape else f"Discrete({self.sizes[0]})"
        return f"{list(self.shape)}{' bytes' if self.is_image else ''}"


def kind_of(saved: dict[str, Any]) -> str:
    """The name of the space's class."""
    return str(saved[":type:"]).rpartition(".")[2].removesuffix("'>")


def _numbers(printed: object) -> Array:
    """Of a printed number, tuple or array. NumPy leaves the middle out only past 1,000 entries."""
    return np.array(re.findall(r"(?<![\w.])-?(?:inf|\d[\d.]*(?:e[-+]?\d+)?)", str(printed)), float)


def _counts(printed: object) -> tuple[int, ...]:
    return tuple(_numbers(printed).astype(int).tolist())


def _part(kind: str, sizes: object, box: str) -> SavedPart:
    """`box` is how a Box prints its arguments, and `sizes` the first argument of any other space."""
    if kind == "Discrete":
        return SavedPart((), _counts(sizes))
    if kind == "MultiDiscrete":
        return SavedPart((len(_counts(sizes)),), _counts(sizes), abridged="..." in str(sizes))
    if kind == "MultiBinary":
        return SavedPart(_counts(sizes))
    if kind != "Box":
        raise PeerPLError(f"it has a {kind} space, which PeerPL does not read")
    bounds, _, shape = box.rpartition("(")
    counts = _counts(shape)
    is_image = len(counts) == 3 and box.endswith("uint8") and _ends_are(bounds, 0, 255)
    return SavedPart(counts, is_image=is_image)


def _ends_are(bounds: str, low: int, high: int) -> bool:
    return [set(_numbers(end)) for end in bounds.split(",")[:2]] == [{low}, {high}]


def _whole(saved: dict[str, Any]) -> SavedPart:
    shape = tuple(saved.get("_shape") or saved.get("shape") or ())
    box = f"{saved.get('low')}, {saved.get('high')}, {shape}, {saved.get('dtype')}"
    return _part(kind_of(saved), saved.get("nvec", saved.get("n")), box)


def observations_saved(saved: dict[str, Any]) -> dict[str | None, SavedPart]:
    """By key, in the model's order. Anything but a dictionary has the one key None."""
    if kind_of(saved) != "Dict":
        return {None: _whole(saved)}
    return {
        ast.literal_eval(key): _part(kind, arguments.partition("start=")[0], arguments)
        for key, kind, arguments in _ENTRY.findall(saved["spaces"])
    }


def check_actions(saved: dict[str, Any], env: EnvSpec) -> None:
    """Fail unless the model's actions are the environment's. A zip does not say how a wrapper mapped them."""
    space, kind, own = env.action_space, kind_of(saved), _whole(saved)
    if (kind == "Box") != isinstance(space, BoxSpace):
        found = "continuous" if kind == "Box" else "discrete"
        raise PeerPLError(f"its actions are {found}, and {env.name} has {space}")
    if not isinstance(space, BoxSpace):
        if (own.sizes or (2,) * own.shape[0]) != ActionCoding(space).sizes:
            raise PeerPLError(f"its actions are {own}, and {env.name} has {space}")
        return
    if own.shape != space.shape:
        raise PeerPLError(f"its actions have the shape {own}, and {env.name} has {space}")
    theirs = [_numbers(saved[end]) for end in ("low", "high")]
    ours = [end.ravel() for end in space.limits()]
    if not (same := np.isclose(theirs, ours, rtol=1e-3, atol=1e-6).all(axis=0)).all():
        index = same.argmin()
        raise PeerPLError(
            f"its actions go from {theirs[0][index]:g} to {theirs[1][index]:g}, and {env.name}'s from "
            f"{ours[0][index]:g} to {ours[1][index]:g}. Register the environment with the wrapper that "
            "it was trained in, such as RescaleAction, and name that with --env and --import"
        )
