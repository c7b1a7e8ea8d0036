"""Names that people can use: for an observation's numbers outside any image, and for actions."""

import math
from collections.abc import Sequence

from peerpl.envs.spaces import DictSpace, DiscreteSpace, are_choices, choices_of
from peerpl.envs.spec import EnvSpec


def field_names(env: EnvSpec) -> list[str]:
    """One for each column of `env.state`: the log's own, or else made from the key and the position."""
    space = env.observation_space
    if len(env.names.observations) == env.state_size:
        return list(env.names.observations)
    if not isinstance(space, DictSpace):
        return [f"observation[{index}]" for index in range(env.state_size)]
    sizes = {part.key: math.prod(part.shape) for part in space.vectors}
    return [key if size == 1 else f"{key}[{index}]" for key, size in sizes.items() for index in range(size)]


def named_ranges(env: EnvSpec, ranges: Sequence[tuple[float, float]]) -> dict[str, tuple[float, float]]:
    """A header's `ranges` by name, in order, without the categories'. Empty if two share a name."""
    names, categories = field_names(env) if ranges else [], set(env.categories)
    pairs = [pair for at, pair in enumerate(zip(names, ranges, strict=True)) if at not in categories]
    return named if len(named := dict(pairs)) == len(pairs) else {}


def column_names(env: EnvSpec) -> list[str]:
    """As `field_names`, but a Discrete observation is one column too."""
    if isinstance(env.observation_space, DiscreteSpace):
        return [next(iter(env.names.observations), "observation")]
    return field_names(env)


def action_names(env: EnvSpec) -> list[str]:
    """One for each dimension of an action."""
    size = math.prod(env.action_space.shape)
    named = list(env.names.actions) or [one.name for one in env.action_fields]
    return named or (["action"] if size == 1 else [f"action[{one}]" for one in range(size)])


def choice_words(env: EnvSpec, dimension: int) -> list[str]:
    """The words that one dimension chooses among, in the order of its labels, if it has any."""
    return list(env.names.choices or (env.action_fields[dimension].choices if env.action_fields else ()))


def value_text(env: EnvSpec, dimension: int, value: float) -> str:
    """A word, a level in full, or a number."""
    if words := choice_words(env, dimension):
        return words[int(choices_of(env.action_space)[dimension].searchsorted(value))]
    return f"{value:.12g}" if are_choices(env.action_space)[dimension] else f"{value:.3g}"
