"""Giving each role its columns."""

import math
import re
from collections.abc import Container, Iterable, Sequence
from functools import cache

import numpy as np

from peerpl.envs.names import keys_named
from peerpl.envs.spaces import Array, DictSpace
from peerpl.errors import PeerPLError
from peerpl.importers.cameras.columns import move_cameras
from peerpl.importers.columns.arrays import Column
from peerpl.importers.columns.cells import Cells, row_shape
from peerpl.importers.columns.numbers import Numbers
from peerpl.importers.columns.text import as_cells, text_of
from peerpl.importers.columns.words import is_word
from peerpl.importers.draft import Draft, numbers_in
from peerpl.importers.infer.keys import are_numbered
from peerpl.importers.infer.names import (
    ROLES,
    Roles,
    asked_for,
    families_of,
    flag,
    is_expression,
    listing,
    pick,
    plain,
    spellings,
    unused,
)
from peerpl.importers.readers.blocks import Block
from peerpl_serve.cameras import is_image_sized

_ABOUT_FILES = re.compile("image|img|camera|rgb|depth|path|file|name")
_NEVER_SEEN = re.compile(
    r".*(timestamp|datetime|unnamed|index).*|(.*_)?(id|idx|seed|date|row|frame|epoch)|next_.*"
)
_SELDOM_SEEN = re.compile(
    r"(.*_)?(time|elapsed|operator|demonstrator|user|player|run|success|score|return|reward|total|info|prob"
    r"|logp|value|q|epsilon|loss|entropy|step|episode|iteration|trial|weight|discount|mask|action)s?(_.*|\d+)?"
)
_NOT_KNOWN_YET = re.compile(
    r"value|q_value|advantage|rewards?|returns?(_to_go)?|rtg|(.*_)?(timestamp|datetime)"
)
_MAYBE_ACTION, _ABOUT_NUMBERED = re.compile("id|type"), re.compile(r"(?!.*grip)(?!.*\d$).+")
_EPOCH = 1e9  # seconds since 1970, which were past in 2001
_COSTS = re.compile(r"(.*_)?(cost|loss|penalty|regret|error|expense)s?(_.*)?")
_END_MARKS = ("terminated", "truncated", "done", "not_done", "episode_start")
_ONLY_IF_FITTING = ("propensity", "intervention", "success", "task")
_FIRST_ROWS = 2000
OF_DATASETS = ("actions", "rewards", "demonstrator", "propensity", "intervention", "success", "task")


def _refuse_before_and_after(names: Sequence[str], found: list[str], are_vectors: bool) -> None:
    """s1, a, r, s2 is a common way to write a transition. Coordinates would stand side by side."""
    numbers = [[int(number) for number in re.findall(r"\d{1,18}", name)[:1]] for name in found]
    apart = abs(names.index(found[0]) - names.index(found[-1])) > 1
    if (numbers == [[1], [2]] and (apart or are_vectors)) or (numbers == [[0], [1]] and are_vectors):
        raise PeerPLError(
            f"'{found[0]}' and '{found[1]}' could be two parts of an observation, or it and the next one; "
            "say which with --observations and --next-observations"
        )


def declared_roles(roles: Iterable[str], names: Sequence[str], draft: Draft) -> Roles:
    """The columns that flags or the schema give to these roles. None and expressions give an empty list."""
    found = {}
    for role in roles:
        if wanted := asked_for(role, names, draft.config):
            found[role] = (
                [] if wanted == "none" or is_expression(role, names, wanted) else pick(wanted, names, role)
            )
    for name in found.get("rewards", ()):
        if _COSTS.fullmatch(plain(name)) and "reward" not in plain(name):
            sql = name if name.isidentifier() else f'"{name}"'
            raise PeerPLError(
                f"'{name}' sounds like something to keep low, and a policy seeks high rewards. "
                f"Give --rewards='-{sql}' to keep it low, or --rewards='+{sql}' if more is better"
            )
    return found


def _first_values(role: str, column: Column) -> Array:
    """As the role would read them, or nothing if it cannot."""
    cells = as_cells(column if len(column.shape) == 1 else np.ravel(column[:_FIRST_ROWS]), slice(_FIRST_ROWS))
    try:
        return Cells(role, Numbers(None))(cells, "", ",", str).ravel()
    except PeerPLError:
        return np.empty(0)


def _fits(role: str, name: str, values: Array) -> bool:
    """Whether the first values of a column with one of the role's usual names could be what that says."""
    filled = values[~np.isnan(values)]
    if role == "propensity":  # under its own name, a wrong value is asked about
        is_named = re.search("propensity|pscore", plain(name))
        return bool(filled.size and (is_named or ((values > 0) & (values <= 1)).all()))
    if role == "time":  # a duration is a small number that does not rise
        return bool(filled.size and (filled.min() > 1e6 or 2 * np.sum(np.diff(filled) < 0) < len(filled)))
    return bool(filled.size and np.isin(filled, (0, 1)).all())


class _Assignment:
    def __init__(self, names: Sequence[str], block: Block, draft: Draft) -> None:
        self.names, self.block, self.draft = names, block, draft
        self.noun = "key" if block.numbers is None else "column"
        self.shape = cache(lambda name: row_shape(block.columns[name]))
        self.chosen = declared_roles(ROLES, names, draft)
        self.roles = {role: own for role, own in self.chosen.items() if own}
        self.spelled, self.affixes = spellings(names, self.roles.get("actions"))

    def left(self, sharing: str = "") -> dict[str, str]:
        """The columns with no role, or only the one that they may be `sharing`."""
        taken = {role: own for role, own in self.roles.items() if role not in (sharing, "time", "where")}
        return {name: self.spelled[name] for name in unused(self.names, taken)}

    def size(self, names: Iterable[str]) -> int:
        return sum(math.prod(shape) for name in names if (shape := self.shape(name)) is not None)

    def _vectors(self, family: list[str]) -> list[str]:
        """Without the pictures and file names that stand beside them."""

        def is_picture(name: str) -> bool:
            if (shape := self.shape(name)) is None:
                return bool(_ABOUT_FILES.search(plain(name)))
            return len(shape) > 2 and is_image_sized(shape)

        return [name for name in family if not is_picture(name)] or family

    def _settled(self, role: str, families: list[list[str]]) -> list[list[str]]:
        """The one family of several that holds the vector, or all as one, if something shows that."""
        families = [family for family in families if self.size(family)] or families
        together = [name for family in families for name in family]
        if env := self.draft.env:
            size = math.prod(env.action_space.shape) if role == "actions" else numbers_in(env)
            fitting = [option for option in (*families, together) if self.size(option) == size]
            return fitting if len(fitting) == 1 else families
        # obs_gripper beside obs_0 is one more coordinate, and obs_time may not be.
        texts = [self.spelled[name] for name in together]
        are_parts = (
            len({text.removeprefix("next_").partition("_")[0] for text in texts}) == 1
            and texts[0][-1].isdecimal()
        )
        is_odd = any(_NEVER_SEEN.fullmatch(text) or _SELDOM_SEEN.fullmatch(text) for text in texts)
        return [together] if are_parts and not is_odd else families

    def _is_text(self, name: str) -> bool:
        first = np.ravel(self.block.columns[name][:1])
        return first.dtype.kind in "OUS" and any(is_word(own) for own in map(text_of, first) if own.strip())

    def _fitting(self, role: str, names: list[str]) -> list[str]:
        """Those that could have an optional role, and of equal ones the first."""
        actions, found = self.block.columns[self.roles.get("actions", names)[0]], dict[bytes, str]()
        for name in names:
            column = self.block.columns[name]
            if self.block.has_axes and column.shape != actions.shape[: len(column.shape)]:
                continue  # it has an entry for each episode
            values = np.empty(0) if role == "task" else _first_values(role, column)
            if role == "task" or _fits(role, name, values):
                found.setdefault(values.astype(float).tobytes(), name)
        return list(found.values())

    def by_name(self, role: str) -> None:
        families = families_of(role, self.left("observations" if role == "action_mask" else ""))
        if ROLES[role].kind == "vector" and role != "action_mask":
            families = [self._vectors(family) for family in families]
            families = self._settled(role, families) if len(families) > 1 else families
        if role in _ONLY_IF_FITTING and families:
            families = [[name] for name in self._fitting(role, [own[0] for own in families])]
        if role == "step":  # which is neither the time that the user named, nor a date
            families = [
                own for own in families if own != self.chosen.get("time") and not self._is_text(own[0])
            ]
        if len(families) > 1:
            raise PeerPLError(
                f"both '{families[0][0]}' and '{families[1][0]}' could hold the {role.replace('_', ' ')}; "
                f"name the right {self.noun}s with {flag(role)}"
            )
        if families:
            self.roles[role] = families[0]

    def by_key(self, space: DictSpace) -> None:
        """The columns that are named after the keys of the environment's dictionary."""
        left = [name for name, text in self.left("action_mask").items() if not text.startswith("next_")]
        named = {
            left[at]: key
            for at, (key, _) in keys_named(left, space).items()
            if self.shape(left[at]) is not None
        }
        missing = [part.key for part in space.parts if part.key not in set(named.values())]
        if missing and self.size(named) == space.shape[0]:  # one key is itself called observation or state
            return
        if named and missing:
            raise PeerPLError(
                f"'{next(iter(named))}' is named after a key of {space}, but no {self.noun} is named "
                f"'{missing[0]}'. Rename it, or list the keys to keep with --observations"
            )
        if named:
            self.roles["observations"] = list(named)

    def by_what_is_left(self, operands: Container[str]) -> None:
        """The remaining numbers, if the environment observes that many. A lone `state` may be one of them."""
        lone = self.roles.get("observations", [])
        others = {name: text for name, text in self.left().items() if not _NEVER_SEEN.fullmatch(text)}
        left = {name: text for name, text in others.items() if self.shape(name) == ()}
        likely = [name for name, text in left.items() if not _SELDOM_SEEN.fullmatch(text)]
        size, draft = self.draft.observation_size, self.draft
        if lone and (size == 1 or (size is None and all(name in operands for name in likely)) or not likely):
            return
        if len(lone) + len(likely) == size:
            self.roles["observations"] = sorted([*lone, *likely], key=self.names.index)
            return
        if not (lone or others or draft.env):
            return  # decisions without an observation
        if lone:
            raise PeerPLError(
                f"'{lone[0]}' could be the whole observation, or one part of it beside {listing(likely)}; "
                "list the observations with --observations"
            )
        cause = f", and --env cannot tell ({draft.env_fault})" if draft.env_fault else ""
        if size is not None:
            cause = f", and {draft.config.env} observes {size:,} values, not {len(likely):,}"
        raise PeerPLError(
            f"no {self.noun} looks like observations{cause}; list them with --observations. "
            f"These are left: {listing(list(self.left())) or 'none'}"
        )

    def find_masks(self) -> None:
        """They stay among the observations only if the environment's have room for them."""
        if (wanted := self.draft.config.action_mask) is None:
            self.by_name("action_mask")
        masks = self.roles.get("action_mask", [])
        if wanted and "*" in wanted and "," not in wanted and not are_numbered(masks):
            masks.sort(key=self.names.index)  # the alphabet says nothing of the order of the actions
        if masks and "observations" in self.roles and "observations" not in self.chosen:
            others = unused(self.roles["observations"], {"action_mask": masks})
            if self.size(others) == self.draft.observation_size:
                self.roles["observations"] = others

    def pair_up(self) -> None:
        """next_x goes with x, in whatever order the columns are."""
        seen, after = self.roles["observations"], self.roles.get("next_observations", [])
        offered = {self.spelled[name]: name for name in (*self.left(), *after)}
        partners = [offered.get(f"next_{self.spelled[name]}") for name in seen]
        if all(partners):
            self.roles["next_observations"] = [name for name in partners if name]
        elif "observations" in self.chosen and self.size(after) != self.size(seen):
            self.roles.pop("next_observations", None)

    def find_time(self) -> None:
        """Only where nothing else gives the order of the rows, or marks a series' gaps."""
        has = self.roles.keys()
        if "step" in has or "time" in self.chosen or self.draft.config.episode_length:
            return
        names = [own[0] for own in families_of("time", self.left())]
        if "episode_id" in has:  # the rows are most likely in order already
            self.roles |= (
                {"time": fitting}
                if len(fitting := self._fitting("time", names) if names else []) == 1
                else {}
            )
        elif names and not has & set(_END_MARKS):
            # One that cannot be read is taken too, so that the user is asked how to read it.
            fitting = self._fitting("time", names)
            if len(names := [name for name in names if name in fitting or self._is_text(name)]) > 1:
                raise PeerPLError(
                    f"both '{names[0]}' and '{names[1]}' could hold the time; name one with --time, or join "
                    f"them, as in --time \"{names[0]} || ' ' || {names[1]}\""
                )
            self.roles |= {"time": names} if names else {}

    def _is_late(self, name: str) -> bool:
        """Whether an observation's name says that it tells the future, or the time of the recording."""
        suffix = self.spelled[name].partition("_")[2]
        if suffix.endswith("time") and self.shape(name) == ():
            return bool(_first_values("rewards", self.block.columns[name]).max(initial=0) > _EPOCH)
        return bool(_NOT_KNOWN_YET.fullmatch(suffix))

    def _ask_about_actions(self) -> None:
        """Beside numbered columns, a named one is as often a note on the action as a part of it."""
        acted = self.roles["actions"]
        is_numbered = any(self.spelled[name][-1].isdecimal() for name in acted)
        doubtful = _ABOUT_NUMBERED if is_numbered else _MAYBE_ACTION
        names = [*acted, *(name for name, text in self.left().items() if text == "action_type")]
        odd = []
        if (
            names[1:]
            and "_" in self.spelled[acted[0]]
            and "actions" not in self.chosen
            and not self.draft.env
        ):
            odd = [name for name in names if doubtful.fullmatch(self.spelled[name].partition("_")[2])]
        if odd:
            raise PeerPLError(
                f"'{odd[0]}' could be a part of the action, or a note on it; list the parts with --actions. "
                f"These could be: {listing(names)}"
            )

    def ask_about_doubts(self) -> None:
        self._ask_about_actions()
        seen, paid = self.roles.get("observations", []), self.roles.get("rewards", [""])[0]
        late = [name for name in seen if self._is_late(name)]
        if late and seen[1:] and "observations" not in self.chosen:
            raise PeerPLError(
                f"'{late[0]}' is named like an observation, but a policy may not have it when it acts; "
                f"list those that it will have with --observations. These could be: {listing(seen)}"
            )
        is_terse = len(self.roles["actions"][0].rstrip("_0123456789")) == 1
        if self.spelled.get(paid) == "r" and "rewards" not in self.chosen and not is_terse:
            rivals = [
                n
                for n, text in self.left().items()
                if self.shape(n) == () and not _NEVER_SEEN.fullmatch(text)
            ]
            if rivals:
                raise PeerPLError(
                    f"'{paid}' could be the reward, or something else beside {listing(rivals)}; "
                    "say which is with --rewards"
                )


def assign(names: Sequence[str], block: Block, operands: Container[str], draft: Draft) -> Roles:
    """The user's choices first, then the environment's keys, and then the usual names among the rest.

    `operands` are the columns that expressions read.
    """
    task = _Assignment(names, block, draft)
    noun, shape = task.noun, task.shape
    roles, chosen, space = task.roles, task.chosen, draft.keyed_vectors
    for role in ROLES:
        if role == "terminated" and space and "observations" not in chosen:
            task.by_key(space)
        # An array of that name may as well have an entry for each episode.
        is_open = role not in (*chosen, *roles, "action_mask", "time")
        if is_open and not (role == "demonstrator" and block.has_axes):
            task.by_name(role)
    seen = roles.get("observations", [])
    are_vectors = any(shape(name) for name in seen)
    if task.affixes and "observations" not in chosen and (are_vectors or "actions" not in roles):
        raise PeerPLError(
            f"its {noun}s make several sets, such as {listing(task.affixes)}; "
            "name one with --observations and --actions"
        )
    if "actions" not in roles:
        raise PeerPLError(
            f"no {noun} looks like actions; name it with --actions. There are: {listing(names)}"
        )
    move_cameras(roles, names, block.columns.__getitem__, draft)
    seen = roles.get("observations", [])
    has_only_cameras = not seen and "cameras" in roles
    if "observations" not in chosen and not has_only_cameras:
        if seen and "next_observations" not in roles:
            _refuse_before_and_after(names, seen, are_vectors)
        is_lone = len(seen) == 1 and shape(seen[0]) == () and not seen[0][-1].isdecimal()
        is_lone = is_lone and not re.match("obs(ervation)?_", plain(seen[0]))
        if not seen or (is_lone and not space):
            task.by_what_is_left(operands)
    task.find_masks()
    if "next_observations" not in chosen and "observations" in roles:
        task.pair_up()
    task.find_time()
    task.ask_about_doubts()
    # Without its partner, `terminals` is often set at time limits too.
    is_alone = "terminated" not in chosen and not roles.keys() & {"truncated", "done"}
    if roles.get("terminated") == ["terminals"] and is_alone:
        roles["done"] = roles.pop("terminated")
    for role, columns in roles.items():
        if len(columns) > 1 and role in ROLES and ROLES[role].kind != "vector":
            raise PeerPLError(f"{flag(role)} takes one {noun}, not {listing(columns)}")
    return roles


def one_of_each(names: Sequence[str], draft: Draft, actions: Sequence[str] = ()) -> Roles:
    """The roles that are open in a format which fixes the others. `actions` are its own, if it has any."""
    spelled, wanted = {name: plain(name) for name in names}, (*OF_DATASETS, "where")
    roles = {role: next(iter(families_of(role, spelled)), []) for role in wanted}
    roles |= ({"actions": list(actions)} if actions else {}) | declared_roles(wanted, names, draft)
    if not roles["actions"]:
        raise PeerPLError(f"no key looks like actions; name it with --actions. There are: {listing(names)}")
    if several := [role for role, own in roles.items() if own[1:] and role != "actions"]:
        raise PeerPLError(f"{flag(several[0])} takes one key, not {listing(roles[several[0]])}")
    return {role: own for role, own in roles.items() if own}


def keys_of(names: Sequence[str], draft: Draft) -> list[str]:
    """Which keys of a dictionary of observations to keep, in order."""
    wanted = draft.config.observations
    keys = pick(wanted, names, "observations") if wanted else list(names)
    draft.assign(names, {"observations": keys})
    return keys
