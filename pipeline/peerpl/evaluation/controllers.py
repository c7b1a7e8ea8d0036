"""A user's own controller: a function from an observation to an action. No stored file can name one."""

import copy
import functools
import inspect
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from peerpl.envs.actions import ActionCoding
from peerpl.envs.masks import are_legal
from peerpl.envs.spaces import Array, BoxSpace, DiscreteSpace, fault_in
from peerpl.envs.spec import EnvSpec
from peerpl.envs.user_modules import import_modules
from peerpl.errors import USER_FAULTS, PeerPLError, did_you_mean, fault_of
from peerpl.policies.header import Mode, Training
from peerpl.runtime.files import StrPath
from peerpl.runtime.fingerprint import fingerprint

PolicySource = StrPath | Callable[..., Any]


def names_controller(source: PolicySource) -> bool:
    """A `Path`, which is what a study makes of the names in its file, never does."""
    if not isinstance(source, str):
        return callable(source)
    return bool(re.fullmatch(r"[\w./-]+:[\w.]+", source)) and not os.path.lexists(source)


def imported(name: str) -> tuple[Any, str]:
    """What `module:function` names, and a digest of its source and of the local modules that it loads."""
    module, _, path = name.partition(":")
    if module.endswith(".py") or "/" in module:
        stem = module.removesuffix(".py").rpartition("/")[2]
        raise PeerPLError(f"{name} does not exist. A controller is named by its module, as {stem}:{path}")
    digests = import_modules([module])
    try:
        found = functools.reduce(getattr, path.split("."), sys.modules[module])
    except AttributeError:
        raise PeerPLError(f"{module} has no '{path}'{did_you_mean(path, dir(sys.modules[module]))}") from None
    return found, fingerprint(name, digests)


class Controller:
    """It plays one episode at a time, so it may keep state. Its `reset()`, if any, is called before each.

    One that has the parameter `action_masks` is told which actions are legal. One that has `proposed` is a
    supervisor, which is told the policy's action and may let it pass.
    """

    mode: Mode = "greedy"  # it has only one way to act

    def __init__(self, source: PolicySource, env: EnvSpec) -> None:
        if isinstance(source, str):
            self.name, (self._function, self.digest) = source, imported(source)
        else:
            self.name, self._function = getattr(source, "__name__", type(source).__name__), source
            self.digest = fingerprint(self.name)
        if not callable(self._function) or isinstance(self._function, type):
            raise PeerPLError(f"the controller {self.name} should be a function, or an object that is called")
        self.env, space, parameters = env, env.action_space, set[str]()
        with suppress(ValueError):  # some built-in functions have no signature
            parameters = set(inspect.signature(self._function).parameters)
        self._takes_masks, self.sees_proposals = "action_masks" in parameters, "proposed" in parameters
        self.coding = None if isinstance(space, BoxSpace) else ActionCoding(space)
        self.training = Training(stage="controller", config={"function": self.name}, steps=0)

    def _call(self, function: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        try:
            return function(*arguments, **named)
        except USER_FAULTS as error:
            raise PeerPLError(f"the controller {self.name} raised {fault_of(error)}") from error

    def reset(self) -> None:
        if reset := getattr(self._function, "reset", None):
            self._call(reset)

    def _ask(self, observation: Any, mask: Array | None, **told: Any) -> Any:
        told |= {"action_masks": None if mask is None else mask.copy()} if self._takes_masks else {}
        # A copy, as an environment may hand out its own state, which the controller must not change.
        return self._call(self._function, copy.deepcopy(observation), **told)

    def act(self, observation: Any, mask: Array | None = None) -> Array:
        return self._checked(self._ask(observation, mask), mask)

    def correct(self, observation: Any, mask: Array | None, proposed: Array) -> Array | None:
        """The action with which it takes over, if it does."""
        answer = self._ask(observation, mask, proposed=proposed.copy() if proposed.ndim else proposed.item())
        return None if answer is None else self._checked(answer, mask)

    def _checked(self, answer: Any, mask: Array | None) -> Array:
        """As any policy's, a continuous action is clipped to its bounds."""
        space = self.env.action_space
        if isinstance(answer, str) and isinstance(space, DiscreteSpace) and answer in self.env.names.choices:
            answer = space.start + self.env.names.choices.index(answer)
        try:
            action = np.asarray(answer).astype(float, casting="same_kind").reshape(space.shape)
        except (TypeError, ValueError, RuntimeError):
            action = np.full(space.shape, np.nan)
        is_whole = space.dtype.startswith("float") or (action == action.round()).all()
        if not is_whole or fault_in(action, space):
            raise PeerPLError(
                f"the controller {self.name} returned {answer!r:.60}, which is no action of {space}"
            )
        if mask is not None and not are_legal(action[None], mask[None], space).all():
            raise PeerPLError(
                f"the controller {self.name} returned {answer!r:.60}, which {self.env.name}'s mask forbids "
                "there. With a parameter named action_masks, it is told which actions are legal"
            )
        return np.asarray(np.clip(action, *space.limits()), space.dtype)
