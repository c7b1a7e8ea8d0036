"""The wrappers that PeerPL can put around an environment: a fixed list of Gymnasium's own.

A file gives only a name from this list, so it cannot make PeerPL import anything. Wrappers are stored with
the names and arguments of Gymnasium 1.x, whichever version recorded or plays them.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import WrapperSpec

from peerpl.compat import TO_GYMNASIUM_1
from peerpl.envs.spec import Wrapper
from peerpl.errors import NotInstalledError, UnplayableError
from peerpl.runtime.env_kwargs import with_secrets

# The others of Gymnasium's depend on a function or on running statistics, which no dataset holds.
_REPEATABLE = {
    "ClipAction", "ClipReward", "DelayObservation", "DiscretizeAction", "DiscretizeObservation",
    "DtypeObservation", "FilterObservation", "FlattenObservation", "FrameStackObservation",
    "GrayscaleObservation", "MaxAndSkipObservation", "RepeatAction", "RescaleAction", "RescaleObservation",
    "ReshapeObservation", "ResizeObservation", "StickyAction", "TimeAwareObservation",
}  # fmt: skip
# These change nothing within an episode. A time limit is among the environment's own arguments.
_BYSTANDERS = {
    "Autoreset", "AutoResetWrapper", "DataCollector", "HumanRendering", "Monitor", "OrderEnforcing",
    "PassiveEnvChecker", "RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "TimeLimit",
}  # fmt: skip
_BOUNDS = {"min_action", "max_action", "min_obs", "max_obs"}
# What Gymnasium 0.29 always does, and has no argument for.
_FIXED_BEFORE_1 = {
    "padding_type": "reset",
    "flatten": True,
    "normalize_time": False,
    "dict_time_key": "time",
}


class UnknownWrapperError(UnplayableError):
    """No installation would help, since the file does not say what the wrapper did."""


def recorded(specs: Sequence[Mapping[str, Any]]) -> tuple[Wrapper, ...]:
    """The wrappers that change the task, from Gymnasium's description of each."""
    wrappers = []
    for spec in specs:
        name, kwargs = spec["name"], dict(spec.get("kwargs") or {})
        module = (spec.get("entry_point") or "gymnasium").partition(":")[0]
        package = module.partition(".")[0]
        if name in _BYSTANDERS and package in ("gymnasium", "minari", "stable_baselines3"):
            continue
        if package != "gymnasium":  # a namesake need not do the same
            name, kwargs = f"{module}.{name}"[-200:], {}
        elif name == "FrameStack":
            name, kwargs = "FrameStackObservation", {"stack_size": kwargs.get("num_stack")}
        elif name == "GrayScaleObservation":
            name = "GrayscaleObservation"
        wrappers.append(Wrapper(name=name, kwargs=kwargs))
    return tuple(wrappers)


def unknown_among(wrappers: Sequence[Wrapper]) -> str | None:
    """Why these cannot be applied, if one is not on the list."""
    unknown = [wrapper.name for wrapper in wrappers if wrapper.name not in _REPEATABLE]
    return f"PeerPL cannot apply the wrappers {', '.join(unknown)} of its recording" if unknown else None


def _installed(wrapper: Wrapper) -> WrapperSpec:
    """The wrapper as the installed Gymnasium spells it."""
    name, kwargs = wrapper.name, dict(wrapper.kwargs)
    if reason := unknown_among([wrapper]):
        raise UnknownWrapperError(reason)
    is_old = gymnasium.__version__.startswith("0.")
    lacks_argument = is_old and any(kwargs.get(key, value) != value for key, value in _FIXED_BEFORE_1.items())
    if is_old:
        kwargs = {key: value for key, value in kwargs.items() if key not in _FIXED_BEFORE_1}
        if name == "FrameStackObservation":
            name, kwargs = "FrameStack", {"num_stack": kwargs.get("stack_size")}
        elif name == "GrayscaleObservation":
            name = "GrayScaleObservation"
    if lacks_argument or not hasattr(gymnasium.wrappers, name):
        raise NotInstalledError(
            f"its wrapper {wrapper.name} needs a newer Gymnasium than {gymnasium.__version__}; "
            f"run '{TO_GYMNASIUM_1}'"
        )
    return WrapperSpec(name, f"gymnasium.wrappers:{name}", kwargs)


def still_needed(own: Sequence[WrapperSpec], wrappers: Sequence[Wrapper]) -> list[WrapperSpec]:
    """A dataset's list begins with `own`, the wrappers that the environment puts on by itself."""
    pending = list(wrappers)
    for present in recorded([{"name": one.name, "entry_point": one.entry_point} for one in own]):
        if pending and pending[0].name == present.name:
            del pending[0]
    return [_installed(wrapper) for wrapper in pending]


def _argument(name: str, value: Any) -> Any:
    """JSON has only lists, where the wrappers ask for tuples and arrays."""
    if name == "shape":
        return tuple(value) if isinstance(value, list) else (value, value)
    return np.array(value, np.float32) if name in _BOUNDS and isinstance(value, list) else value


def wrapped(env: gymnasium.Env[Any, Any], wrappers: Sequence[Wrapper]) -> gymnasium.Env[Any, Any]:
    own = env.spec.additional_wrappers if env.spec else ()
    for spec in still_needed(own, wrappers):
        given = with_secrets(spec.kwargs or {}, spec.name)
        kwargs = {name: _argument(name, value) for name, value in given.items()}
        env = getattr(gymnasium.wrappers, spec.name)(env, **kwargs)
    return env
