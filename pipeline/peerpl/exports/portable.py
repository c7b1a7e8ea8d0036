"""An environment's description as it may leave this machine."""

from pathlib import PurePosixPath, PureWindowsPath
from typing import Any

from peerpl.envs.spec import EnvSpec
from peerpl.runtime.env_kwargs import NOT_STORED


def _without_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_paths(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_without_paths(child) for child in value]
    is_path = isinstance(value, str) and any(
        kind(value).is_absolute() for kind in (PurePosixPath, PureWindowsPath)
    )
    return NOT_STORED if is_path else value


def portable(env: EnvSpec) -> EnvSpec:
    """Arguments that are absolute paths are left out, as secrets are from any dump."""
    wrappers = tuple(one.model_copy(update={"kwargs": _without_paths(one.kwargs)}) for one in env.wrappers)
    return env.model_copy(update={"kwargs": _without_paths(env.kwargs), "wrappers": wrappers})
