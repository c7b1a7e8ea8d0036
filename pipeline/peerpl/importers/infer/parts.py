"""Which of a source's vectors and cameras make the observation, and under which keys."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from peerpl.envs.spaces import DictSpace
from peerpl.errors import PeerPLError
from peerpl.importers.draft import Draft
from peerpl.importers.infer.names import listing, pick

# What LeRobot calls the keys of its own simulators.
_SYNONYMS = {"observation.state": "agent_pos", "observation.image": "pixels"}
_SEEN_GROUP = re.compile("^(obs|observations?)/")


class Offer(NamedTuple):
    """All that a source has of one kind, and what is read unless the user or the environment chooses."""

    names: Sequence[str]
    usual: Sequence[str]


class Chosen(NamedTuple):
    """For each key of the observation, the name that the source has for it."""

    vectors: dict[str, str]
    cameras: dict[str, str]

    def roles(self) -> dict[str, list[str]]:
        found = {"observations": list(self.vectors.values()), "cameras": list(self.cameras.values())}
        return {role: names for role, names in found.items() if names}


def is_colour(name: str, shape: tuple[int, ...] | None) -> bool:
    """Whether images are an ordinary camera's, and not depth or labels. Compressed ones have no shape."""
    is_other = re.search("depth|segment|mask|normal|position", name.lower())
    return not is_other and (shape is None or (len(shape) == 3 and 3 in (shape[0], shape[2])))


def _last_word(name: str) -> str:
    return re.split("[./]", name)[-1]


def _picked(wanted: str, names: Sequence[str], setting: str) -> list[str]:
    """A part of a long name will do: `top` for observation.images.top."""

    def whole(item: str) -> str:
        if (item := item.strip()) in names:
            return item
        item = _SEEN_GROUP.sub("", item)
        fitting = [name for name in names if item in (_SEEN_GROUP.sub("", name), *re.split("[./]", name))]
        return fitting[0] if len(fitting) == 1 else item

    return [] if wanted == "none" else pick(",".join(map(whole, wanted.split(","))), names, setting)


def _matched(names: Sequence[str], keys: Sequence[str], *, any_name: bool) -> dict[str, str]:
    """The environment's key for each name that has one. With `any_name`, a lone pair match too."""
    found = {name: name for name in names if name in keys}
    for key in (key for key in keys if key not in found):
        alike = [
            name
            for name in names
            if name not in found and _last_word(key) in (_last_word(name), _SYNONYMS.get(name))
        ]
        found |= dict.fromkeys(alike, key) if len(alike) == 1 else {}
    return found or ({names[0]: keys[0]} if any_name and len(names) == len(keys) == 1 else {})


def camera_keys(names: Sequence[str], draft: Draft) -> dict[str, str]:
    found = _matched(names, [camera.key for camera in draft.env.cameras] if draft.env else (), any_name=True)
    return {found.get(name) or _SEEN_GROUP.sub("", name): name for name in names}


def chosen_cameras(offer: Offer, named: Sequence[str] | None, draft: Draft) -> list[str]:
    """`named` are those among --observations, if that settles them."""
    env, wanted = draft.env, draft.config.cameras
    if wanted not in (None, "none") and not offer.names:
        raise PeerPLError("it has no images for --cameras to choose from")
    if wanted or named is not None:
        found = list(dict.fromkeys([*(named or ()), *_picked(wanted or "none", offer.names, "cameras")]))
    elif env is None:
        found = list(offer.usual)
    else:
        keyed = _matched(offer.names, [camera.key for camera in env.cameras], any_name=False)
        found = list(keyed or offer.usual or offer.names) if env.has_images else []
    if env and len(found) > (most := len(env.cameras) or int(env.has_images)):
        raise PeerPLError(
            f"{env.name} observes {env.observation_space}, which has no place for {' and '.join(found)}; "
            + ("choose with --cameras" if most else "--env-kwargs may give it images")
        )
    return found


def choose(vectors: Offer, cameras: Offer, draft: Draft) -> Chosen:
    """For a format that has a key for each part of its observations."""
    env, wanted = draft.env, draft.config.observations
    space = env and env.observation_space
    keys = [part.key for part in space.vectors] if isinstance(space, DictSpace) else []
    if wanted:
        named = _picked(wanted, [*vectors.names, *cameras.names], "observations")
        seen = [name for name in named if name not in cameras.names]
    elif env and env.has_images and not keys:
        seen = []
    else:
        found = _matched(vectors.names, keys, any_name=False)
        seen = [name for name in vectors.names if name in found] or list(vectors.usual)
    camera_names = chosen_cameras(
        cameras, ([name for name in named if name not in seen] if wanted else None) or None, draft
    )
    if not seen and not camera_names:
        raise PeerPLError(
            "no key is read as observations; name them with --observations or --cameras. "
            f"There are: {listing([*vectors.names, *cameras.names]) or 'none'}"
        )
    found = _matched(seen, keys, any_name=False)
    return Chosen({found.get(name, name): name for name in seen}, camera_keys(camera_names, draft))
