"""Giving each role its columns."""

import math
import re
from collections.abc import Callable, Iterable, Sequence

from peerpl.envs.cameras import is_image_sized
from peerpl.envs.names import keys_named
from peerpl.envs.spaces import DictSpace
from peerpl.errors import PeerPLError
from peerpl.importers.blocks import Block
from peerpl.importers.naming import are_numbered
from peerpl.importers.roles import (
    ROLES,
    Roles,
    asked_for,
    families_of,
    listing,
    pick,
    plain,
    spellings,
    unused,
)
from peerpl.importers.source import Context, flag, numbers_in
from peerpl.importers.table_cameras import move_cameras

_ABOUT_FILES = re.compile("image|img|camera|rgb|depth|path|file|name")
_NEVER_SEEN = re.compile(
    r".*(timestamp|datetime|unnamed|index).*|(.*_)?(id|idx|seed|date|row|frame|epoch)|next_.*"
)
_SELDOM_SEEN = re.compile(
    r"(.*_)?(time|elapsed|operator|demonstrator|user|player|run|success|score|return|reward|total|info|prob"
    r"|logp|value|q|epsilon|loss|entropy|step|episode|iteration|trial|weight|discount|mask|action)s?(_.*|\d+)?"
)

RowShape = Callable[[str], tuple[int, ...] | None]  # None for a column that holds no numbers


def _refuse_before_and_after(names: Sequence[str], found: list[str], are_vectors: bool) -> None:
    """s1, a, r, s2 is a common way to write a transition. Coordinates would stand side by side."""
    numbers = [[int(number) for number in re.findall(r"\d{1,18}", name)[:1]] for name in found]
    apart = abs(names.index(found[0]) - names.index(found[-1])) > 1
    if (numbers == [[1], [2]] and (apart or are_vectors)) or (numbers == [[0], [1]] and are_vectors):
        raise PeerPLError(
            f"'{found[0]}' and '{found[1]}' could be two parts of an observation, or it and the next one; "
            "say which with --observations and --next-observations"
        )


class _Assignment:
    """`noun` is column or key."""

    def __init__(self, names: Sequence[str], shape: RowShape, context: Context, noun: str) -> None:
        self.names, self.shape, self.context, self.noun = names, shape, context, noun
        self.chosen = {role: wanted for role in ROLES if (wanted := asked_for(role, names, context.config))}
        self.roles = {
            role: pick(wanted, names, role) for role, wanted in self.chosen.items() if wanted != "none"
        }
        self.spelled, self.affixes = spellings(names, self.roles.get("actions"))

    def left(self, sharing: str = "") -> dict[str, str]:
        """The columns with no role, or only the one that they may be `sharing`."""
        taken = {role: own for role, own in self.roles.items() if role != sharing}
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
        if env := self.context.env:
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

    def by_name(self, role: str) -> None:
        families = families_of(role, self.left("observations" if role == "action_mask" else ""))
        if ROLES[role].kind == "vector" and role != "action_mask":
            families = [self._vectors(family) for family in families]
            families = self._settled(role, families) if len(families) > 1 else families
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

    def by_what_is_left(self) -> None:
        """The remaining numbers, if the environment observes that many. A lone `state` may be one of them."""
        lone = self.roles.get("observations", [])
        others = {name: text for name, text in self.left().items() if not _NEVER_SEEN.fullmatch(text)}
        left = {name: text for name, text in others.items() if self.shape(name) == ()}
        likely = [name for name, text in left.items() if not _SELDOM_SEEN.fullmatch(text)]
        size, context = self.context.observation_size, self.context
        if lone and (size == 1 or not likely):
            return
        for option in (likely, list(left)):
            if len(lone) + len(option) == size:
                wanted = {*lone, *option}
                self.roles["observations"] = [name for name in self.names if name in wanted]
                return
        if lone:
            raise PeerPLError(
                f"'{lone[0]}' could be the whole observation, or one part of it beside {listing(likely)}; "
                "list the observations with --observations"
            )
        cause = f", and --env cannot tell ({context.env_fault})" if context.env_fault else ""
        if size is not None:
            cause = f", and {context.config.env} observes {size:,} values, not {len(likely):,}"
        raise PeerPLError(
            f"no {self.noun} looks like observations{cause}; list them with --observations. "
            f"These are left: {listing(list(self.left())) or 'none'}"
        )

    def find_masks(self) -> None:
        """They stay among the observations only if the environment's have room for them."""
        if (wanted := self.chosen.get("action_mask")) is None:
            self.by_name("action_mask")
        masks = self.roles.get("action_mask", [])
        if wanted and "*" in wanted and "," not in wanted and not are_numbered(masks):
            masks.sort(key=self.names.index)  # the alphabet says nothing of the order of the actions
        if masks and "observations" in self.roles and "observations" not in self.chosen:
            others = unused(self.roles["observations"], {"action_mask": masks})
            if self.size(others) == self.context.observation_size:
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


def assign(names: Sequence[str], shape: RowShape, block: Block, context: Context) -> Roles:
    """The user's choices first, then the environment's keys, and then the usual names among the rest."""
    noun = "key" if block.numbers is None else "column"
    task = _Assignment(names, shape, context, noun)
    roles, chosen, space = task.roles, task.chosen, context.keyed_vectors
    for role in ROLES:
        if role == "terminated" and space and "observations" not in chosen:
            task.by_key(space)
        # An array of that name may as well have an entry for each episode.
        is_open = role not in (*chosen, *roles, "action_mask")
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
    move_cameras(roles, names, block.columns.__getitem__, context)
    seen = roles.get("observations", [])
    has_only_cameras = not seen and "cameras" in roles
    if "observations" in chosen and not seen and not has_only_cameras:
        raise PeerPLError("--observations cannot be none without --cameras")
    if "observations" not in chosen and not has_only_cameras:
        if seen and "next_observations" not in roles:
            _refuse_before_and_after(names, seen, are_vectors)
        is_lone = len(seen) == 1 and shape(seen[0]) == () and not seen[0][-1].isdecimal()
        if not seen or (is_lone and not space):
            task.by_what_is_left()
    task.find_masks()
    if "next_observations" not in chosen and not has_only_cameras:
        task.pair_up()
    # Without its partner, `terminals` is often set at time limits too.
    is_alone = "terminated" not in chosen and not roles.keys() & {"truncated", "done"}
    if roles.get("terminated") == ["terminals"] and is_alone:
        roles["done"] = roles.pop("terminated")
    for role, columns in roles.items():
        if len(columns) > 1 and role in ROLES and ROLES[role].kind != "vector":
            raise PeerPLError(f"{flag(role)} takes one {noun}, not {listing(columns)}")
    return roles
