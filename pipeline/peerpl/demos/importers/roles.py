"""Which of a table's columns or keys play which part."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Sequence, Set

from peerpl.config.importing import ImportConfig
from peerpl.demos.importers.source import Context, flag
from peerpl.errors import PeerPLError, did_you_mean

_OBSERVATIONS = ("observation", "obs", "state", "state_feature", "feature", "ob", "s")
_STEMS = {
    "next_observations": [
        form.format(stem) for stem in _OBSERVATIONS for form in ("next_{}", "new_{}", "next{}")
    ],
    "actions": ["action", "act", "ac", "a"],
    "rewards": ["reward", "rew", "r"],
    "terminated": ["terminated", "termination", "is_terminal", "terminal"],
    "truncated": ["truncated", "truncation", "timeout", "time_limit_truncated"],
    "done": ["done", "is_done", "episode_terminal", "episode_end", "is_last"],
    "episode_start": ["episode_start", "is_first"],
    "episode_id": [
        stem + end
        for stem in ("episode", "ep", "trajectory", "traj")
        for end in ("", "_id", "id", "_index", "_idx", "_number", "_num", "_no")
    ],
    "step": ["step", "timestep", "time_step", "t", "transition_number", "step_index", "episode_step"],
    "observations": list(_OBSERVATIONS),
}
_VECTORS = ("observations", "next_observations", "actions")
_ABOUT_ACTIONS = "prob|logit|value|mask|name|space|type|time|count"
_SHOWN = 12

Roles = dict[str, list[str]]


def _plain(name: str) -> str:
    """`Next Obs[3]`, `nextObs.3`, `obs_3_next` and `obs 3'` are all `next_obs_3`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    words = re.findall(r"[^\W_]+", spaced if spaced.startswith("'") else spaced.replace("'", " next "))
    rest = [word for word in words if word not in ("next", "prime")]
    return "_".join(["next", *rest] if rest != words else rest)


def listing(names: Sequence[str]) -> str:
    shown = [*names[: _SHOWN - 2], "...", names[-1]] if len(names) > _SHOWN else names
    return ", ".join(name[:40] for name in shown)


def _numbered(name: str) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d{1,18})", name))]


def pick(wanted: str, names: Sequence[str], setting: str) -> list[str]:
    """The names that a setting lists. An item is a name, a pattern with *, or a range first..last."""

    def one(item: str) -> str:
        same = [name for name in names if name == item] or [n for n in names if _plain(n) == _plain(item)]
        if not same:
            raise PeerPLError(
                f"{flag(setting)} names '{item}', which is not there{did_you_mean(item, names)}. "
                f"The names are: {listing(names)}"
            )
        return same[0]

    picked = []
    for item in [wanted] if wanted in names else map(str.strip, wanted.split(",")):
        if item not in names and ".." in item:
            first, last = (names.index(one(end)) for end in item.split("..", 1))
            found = list(names[first : last + 1])
        elif item not in names and "*" in item:
            pattern = item.casefold().replace("[", "[[]")
            found = sorted((n for n in names if fnmatch.fnmatchcase(n.casefold(), pattern)), key=_numbered)
        else:
            found = [one(item)]
        if not found:
            raise PeerPLError(f"{flag(setting)} '{item}' matches nothing. The names are: {listing(names)}")
        picked += found
    return picked


def _families(role: str, names: Sequence[str]) -> list[list[str]]:
    """Each way that the role's usual names could be filled, such as [obs] and [state_0, state_1]."""
    stems = "|".join(sorted(_STEMS[role], key=len, reverse=True))
    whole, numbered, named = defaultdict(list), defaultdict(list), defaultdict(list)
    for name in names:
        if match := re.fullmatch(rf"({stems})s?(?:_?(\d+)|_(.+))?", _plain(name)):
            if not (match[2] or match[3]):
                whole[name].append(name)
            elif match[2] and role in _VECTORS:
                numbered[match[1]].append(name)
            elif (
                role in _VECTORS
                and len(match[1]) > 2
                and not (role == "actions" and re.search(_ABOUT_ACTIONS, match[3]))
            ):
                named[match[1]].append(name)
    parts = [sorted(family, key=lambda name: _numbered(_plain(name))) for family in numbered.values()]
    # obs_x may be one more coordinate beside obs_0, or something else altogether.
    families = [*whole.values(), *parts]
    if role != "actions" or not families:
        families += named.values()
    # A single letter counts only where nothing says it more plainly.
    return [family for family in families if len(_plain(family[0]).rstrip("0123456789_")) > 1] or families


def actions_among(names: Sequence[str], config: ImportConfig) -> list[str]:
    """All that could hold the actions."""
    try:
        families = [pick(config.actions, names, "actions")] if config.actions else _families("actions", names)
    except PeerPLError:
        return []
    return [name for family in families for name in family]


def _refuse_before_and_after(names: Sequence[str], found: list[str], are_vectors: bool) -> None:
    """s1, a, r, s2 is a common way to write a transition. Coordinates would stand side by side."""
    numbers = [_numbered(name)[1:2] for name in found]
    apart = abs(names.index(found[0]) - names.index(found[-1])) > 1
    if (numbers == [[1], [2]] and (apart or are_vectors)) or (numbers == [[0], [1]] and are_vectors):
        raise PeerPLError(
            f"'{found[0]}' and '{found[1]}' could be two parts of an observation, or it and the next one; "
            "say which with --observations and --next-observations"
        )


def _against_env(left: int, context: Context) -> str:
    """Why --env did not settle which the observations are, if the cause may lie with it."""
    if context.env_fault:
        return f", and --env cannot tell ({context.env_fault})"
    if context.observation_size in (None, left):
        return ""
    return f", and {context.config.env} observes {context.observation_size:,} values, not {left:,}"


def assign(names: Sequence[str], context: Context, noun: str, numbers: Set[str]) -> Roles:
    """The user's choices first, and then the usual names among the rest.

    `noun` is column or key, and `numbers` are the names that may hold one number in each row.
    """
    chosen = {role: wanted for role in _STEMS if (wanted := getattr(context.config, role))}
    roles = {role: pick(wanted, names, role) for role, wanted in chosen.items() if wanted != "none"}
    for role in (role for role in _STEMS if role not in chosen):
        families = _families(role, unused(names, roles))
        if len(families) > 1:
            raise PeerPLError(
                f"both '{families[0][0]}' and '{families[1][0]}' could hold the {role.replace('_', ' ')}; "
                f"name the right {noun}s with {flag(role)}"
            )
        if families:
            roles[role] = families[0]
    if "observations" in roles and "observations" not in chosen and "next_observations" not in roles:
        _refuse_before_and_after(names, roles["observations"], not numbers >= set(roles["observations"]))
    rest = unused(names, roles)
    if "actions" not in roles:
        raise PeerPLError(
            f"no {noun} looks like actions; name it with --actions. There are: {listing(names)}"
        )
    if "observations" not in roles:
        if len(rest) != context.observation_size or not numbers >= set(rest):
            raise PeerPLError(
                f"no {noun} looks like observations{_against_env(len(rest), context)}; "
                "list them with --observations. "
                f"These are left: {listing(rest) or 'none'}"
            )
        roles["observations"] = rest
    for role, columns in roles.items():
        if len(columns) > 1 and role not in _VECTORS:
            raise PeerPLError(f"{flag(role)} takes one {noun}, not {listing(columns)}")
        if twice := [name for name in columns if names.count(name) > 1]:
            raise PeerPLError(f"two {noun}s are named '{twice[0]}'; rename one")
    return roles


def unused(names: Sequence[str], roles: Roles) -> list[str]:
    used = {name for columns in roles.values() for name in columns}
    return [name for name in names if name and name not in used]


def report(names: Sequence[str], roles: Roles, context: Context) -> None:
    for role in sorted(roles, key=lambda role: list(_STEMS).index(role) if role != "observations" else -1):
        context.decide(f"{role.replace('_', ' ')}: {listing(roles[role])}")
    if rest := unused(names, roles):
        context.decide(f"not read: {listing(rest)}")


def keys_of(names: Sequence[str], context: Context) -> list[str]:
    """Which keys of a dictionary of observations to keep, in order."""
    wanted = context.config.observations
    keys = pick(wanted, names, "observations") if wanted else list(names)
    report(names, {"observations": keys}, context)
    return keys
