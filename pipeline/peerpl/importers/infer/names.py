"""The roles that a table's columns or keys can have, and the names that they go by."""

import fnmatch
import re
import unicodedata
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

from peerpl.config.importing import ImportConfig
from peerpl.errors import PeerPLError, did_you_mean


@dataclass(frozen=True)
class Role:
    """A part that a column can play. A new one is a line below, and a setting of the same name.

    Attributes:
        stems: its usual names, as a regular expression.
        weaker: names that count only where none of those is there.
    """

    kind: Literal["vector", "number", "flag", "label"]
    stems: str
    weaker: str = "(?!)"

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """Only a vector has numbered or named entries."""
        entry = r"(?:_?(\d+)|_(.+))?" if self.kind == "vector" else "()()"
        return re.compile(rf"(?:({self.stems})|({self.weaker}))s?{entry}")


_SEEN = "observation|obs|state_feature|state|feature|ob"
_NUMBERING = "(?:_?id|_index|_idx|_number|_num|_no)"
# In the order in which they choose: the observations may be whatever is left, and may hold the mask.
ROLES = {
    "actions": Role("vector", "action|act|ac", "a"),
    "rewards": Role("number", "reward|rew", "r|next_reward"),
    "next_observations": Role("vector", f"(?:next_?|new_)(?:{_SEEN})", "(?:next_?|new_)s"),
    "terminated": Role("flag", "terminated|termination|is_terminal|terminal", "next_terminated"),
    "truncated": Role("flag", "truncated|truncation|timeout|time_limit_truncated", "next_truncated"),
    "done": Role("flag", "done|is_done|episode_terminal|episode_end|is_last", "next_done|dones_float"),
    "not_done": Role("flag", "(?:not|non)_?(?:done|terminal|terminated)"),
    "episode_start": Role("flag", "episode_start|is_first"),
    "episode_id": Role("label", f"(?:episode|ep|trajectory|traj){_NUMBERING}?|(?:eps|mdp)_id"),
    "step": Role(
        "number", "step_index|step|time_?step|(?:transition|sequence)_number|episode_step", "t|frame_index"
    ),
    "env_index": Role("label", f"(?:env|environment|worker){_NUMBERING}", "env|worker"),
    "demonstrator": Role("label", "demonstrator", "operator"),
    "propensity": Role("number", "(?:action_)?propensity(?:_score)?|pscore", "(?:action_)?prob(?:ability)?"),
    "intervention": Role("flag", "(?:is_|complementary_info_is_)?intervention|intervened|takeover"),
    "success": Role("flag", "(?:is_|next_)?success|succeeded", "infos?_(?:is_)?success"),
    "task": Role("label", "task(?:_name)?", "task_(?:id|index)"),
    "observations": Role("vector", _SEEN, "s"),
    "action_mask": Role(
        "vector", f"(?:(?:info|{_SEEN})s?_)?(?:legal_|valid_)?actions?_mask", "possible_action"
    ),
    "time": Role("number", "timestamp|time_stamp|date_?time", "time|date|ts"),
    "where": Role("flag", "(?!)"),
}
_ABOUT_ACTIONS = re.compile(
    r"prob|propensity|logit|logp|(^|_)(value|mask|name|label|space|type|time|timestamp|count|noise|dist|mean|std"
    r"|confidence|entropy|latency|score|source|reason)s?(_|$)"
)
OF_EPISODES = ("demonstrator", "task", "success")  # which may have one value for all of an episode's steps
COMPUTED = ("rewards", "where", "time", "intervention", "success")
_SHOWN = 12

Roles = dict[str, list[str]]


def flag(setting: str) -> str:
    return f"--{setting.replace('_', '-')}"


@lru_cache(2**12)
def plain(name: str) -> str:
    """`Next Obs[3]`, `nextObs.3`, `obs_3_next` and `obs 3'` are all `next_obs_3`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name)).casefold()
    primed = spaced if spaced.startswith("'") else re.sub(r"'(?![^\W\d_])", " next ", spaced)
    words = re.findall(r"[^\W_]+", primed)
    rest = [word for word in words if word not in ("next", "prime")]
    return "_".join(["next", *rest] if rest != words else rest)


def listing(names: Sequence[str]) -> str:
    shown = [*names[: _SHOWN - 2], "...", names[-1]] if len(names) > _SHOWN else names
    return ", ".join(name[:40] for name in shown)


def _numbered(name: str) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d{1,18})", name))]


def in_order(names: Iterable[str]) -> list[str]:
    """With 2 before 10."""
    return sorted(names, key=_numbered)


def _items(wanted: str, names: Container[str]) -> Iterator[str]:
    """Those of a list, in which a name may have commas of its own."""
    parts, at = wanted.split(","), 0
    while at < len(parts):
        longer = (size for size in range(8, 1, -1) if ",".join(parts[at : at + size]) in names)
        item = ",".join(parts[at : (at := at + next(longer, 1))])
        yield item if item in names else item.strip()


def pick(wanted: str, names: Sequence[str], setting: str) -> list[str]:
    """The names that a setting lists. An item is a name, a pattern with *, or a range first..last."""
    position = {name: at for at, name in reversed(list(enumerate(names)))}
    alike: dict[str, str] = {}

    def one(item: str) -> str:
        if item not in position and not alike:
            alike.update({key: name for name in reversed(names) for key in (name.casefold(), plain(name))})
        if item in position:
            return item
        if found := alike.get(item.casefold()) or alike.get(plain(item)):
            return found
        raise PeerPLError(
            f"{flag(setting)} names '{item}', which is not there{did_you_mean(item, names[:1000])}. "
            f"The names are: {listing(names)}"
        )

    def matching(pattern: str) -> list[str]:
        pattern = pattern.casefold().replace("[", "[[]")
        return in_order(name for name in names if fnmatch.fnmatchcase(name.casefold(), pattern))

    picked = []
    for item in _items(wanted, position):
        if item not in position and ".." in item:
            first, last = (position[one(end)] for end in item.split("..", 1))
            found = list(names[first : last + 1])
        elif item not in position and "*" in item:
            found = matching(item) or matching(item.rpartition("*/")[2])  # inside each episode's group
        else:
            found = [one(item)]
        if not found:
            raise PeerPLError(f"{flag(setting)} '{item}' matches nothing. The names are: {listing(names)}")
        picked += found
    return list(dict.fromkeys(picked))


def listed(wanted: str | None, names: Sequence[str], setting: str) -> list[str]:
    return [] if wanted in (None, "none") else pick(wanted or "", names, setting)


def families_of(role: str, spelled: Mapping[str, str]) -> list[list[str]]:
    """Each way that the role's usual names could be filled, such as [obs] and [state_0, state_1]."""
    is_vector, families = ROLES[role].kind == "vector", defaultdict(list)
    for name, text in spelled.items():
        if not is_vector and (unit := re.search(r"\s[(\[].*[)\]]$", name)):
            text = plain(name[: unit.start()])
        if not (match := ROLES[role].pattern.fullmatch(text)):
            continue
        stem, weak, number, word = match.groups()
        if not (number or word):
            families[bool(weak), 0, name].append(name)
        elif number:
            families[bool(weak), 1, stem or weak].append(name)
        elif len(stem or "") > 2 and not (role == "actions" and _ABOUT_ACTIONS.search(word)):
            families[False, 2, stem].append(name)
    for (weak, form, stem), family in list(families.items()):
        if form == 1:
            family.sort(key=lambda name: _numbered(spelled[name]))
            if role == "actions":  # action_gripper is one more beside action_0
                family += families.pop((weak, 2, stem), [])
    return [families[key] for key in sorted(families) if key[0] == min(families)[0]]


def _affixes(role: str, texts: Iterable[str]) -> tuple[set[str], set[str]]:
    pattern = rf"(?!next_)(.+?_)??(?:{ROLES[role].stems})s?(?:_?\d+)?(_\D.*)?"
    found = [match for text in texts if (match := re.fullmatch(pattern, text))]
    return {match[1] or "" for match in found}, {match[2] or "" for match in found}


def spellings(names: Sequence[str], actions: Sequence[str] | None = None) -> tuple[dict[str, str], list[str]]:
    """Each name in plain form, without the prefix or suffix that the observations and the actions share.

    Also the affixes, if several are shared, as by train_obs, train_actions, test_obs and test_actions.
    """
    spelled = {name: plain(name) for name in names if name}
    before, after = _affixes("actions", [spelled[name] for name in actions or spelled])
    if before <= {""} and after <= {""}:
        return spelled, []
    seen_before, seen_after = _affixes("observations", spelled.values())
    prefixes = set() if "" in before else before & seen_before
    suffixes = after if "" not in after and after == seen_after else set()
    prefix, suffix = (min(affixes) if len(affixes) == 1 else "" for affixes in (prefixes, suffixes))
    for name, text in spelled.items():
        if not re.fullmatch(rf"({'|'.join(role.stems for role in ROLES.values())})s?", text):  # episode_id
            spelled[name] = re.sub(rf"^(next_)?{prefix}", r"\1", text).removesuffix(suffix)
    several = prefixes if len(prefixes) > 1 else suffixes if len(suffixes) > 1 else set()
    return spelled, sorted(affix.strip("_") for affix in several)


@lru_cache(16)
def _usual(role: str, names: tuple[str, ...], wanted: str | None) -> list[str]:
    try:
        if wanted:
            return listed(wanted, names, role)
    except PeerPLError:
        return []
    return [name for family in families_of(role, spellings(names)[0]) for name in family]


def is_expression(role: str, names: Sequence[str], wanted: str) -> bool:
    """Whether a setting is one. A sign counts, so that -cost is not taken for the column cost."""
    if role not in COMPUTED or wanted == "none" or wanted.casefold() in map(str.casefold, names):
        return False
    is_pattern = wanted.startswith("*") or wanted.endswith("*")
    return not is_pattern and bool(
        re.search(r"[-+*/%^()<>=!|'\"]", wanted) or not _usual(role, (*names,), wanted)
    )


def usual(role: str, names: Sequence[str], config: ImportConfig) -> list[str]:
    """All that could play the role."""
    wanted = getattr(config, role)
    return _usual(role, tuple(names), None if wanted and is_expression(role, names, wanted) else wanted)


def asked_for(role: str, names: Sequence[str], config: ImportConfig) -> str | None:
    """The role's setting. `--demonstrator source` is about the files, unless a column has that name."""
    wanted: str | None = getattr(config, role)
    return "none" if role == "demonstrator" and wanted == "source" and wanted not in names else wanted


def unused(names: Sequence[str], roles: Roles) -> list[str]:
    used = {name for columns in roles.values() for name in columns}
    return [name for name in names if name and name not in used]
