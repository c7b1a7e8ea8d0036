"""Whatever goes into a demonstration file comes out of it again."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import peerpl
from peerpl.demos.episode import Episode
from peerpl.demos.writer import write_demos
from peerpl.envs.spaces import BoxSpace, DictSpace, DiscreteSpace, MultiDiscreteSpace, Part
from peerpl.envs.spec import EnvSpec

SHAPES = arrays.array_shapes(min_dims=0, max_dims=3, max_side=3)
DTYPES = st.sampled_from(["bool", "uint8", "int16", "int64", "float16", "float32", "float64"])
BOXES = st.builds(BoxSpace, shape=SHAPES, dtype=DTYPES, low=st.none(), high=st.none())
DISCRETE = st.builds(DiscreteSpace, n=st.integers(1, 4096), start=st.integers(-5, 5))
DICTS = st.just(
    DictSpace(parts=(Part(key="é/b", shape=(2,), dtype="float32"), Part(key="a", shape=(), dtype="int64")))
)
MULTI = st.just(MultiDiscreteSpace(nvec=(2, 5), start=(0, -2)))


def values(draw, space, count):
    if isinstance(space, DiscreteSpace | MultiDiscreteSpace):
        first, last = space.limits()
        return first + draw(arrays.arrays(np.int64, (count, *space.shape))) % (last - first + 1)
    limit = {"min_value": -60_000, "max_value": 60_000} if "float" in space.dtype else None
    return draw(arrays.arrays(space.dtype, (count, *space.shape), elements=limit))


@st.composite
def files(draw):
    env = EnvSpec(
        id=None, observation_space=draw(BOXES | DISCRETE | DICTS), action_space=draw(BOXES | DISCRETE | MULTI)
    )
    return env, [
        Episode(
            stored=values(draw, env.observation_space, steps + draw(st.booleans())),
            actions=values(draw, env.action_space, steps),
            clean_actions=values(draw, env.action_space, steps) if draw(st.booleans()) else None,
            rewards=values(draw, BoxSpace(shape=(), dtype="float64"), steps) if draw(st.booleans()) else None,
            ending=draw(st.sampled_from([None, "terminated", "truncated"])),
        )
        for steps in draw(st.lists(st.integers(1, 5), min_size=1, max_size=3))
    ]


@settings(max_examples=60, deadline=None)
@given(files())
def test_every_space_and_every_absence(tmp_path_factory, file):
    (env, written), path = file, tmp_path_factory.mktemp("store") / "d.h5"
    write_demos(path, written, env, {})
    with peerpl.open_demos(path) as demos:
        assert demos.env == env
        for ours, theirs in zip(written, demos, strict=True):
            for name in ("observations", "actions", "clean_actions", "rewards", "ending"):
                np.testing.assert_array_equal(getattr(theirs, name), getattr(ours, name), strict=True)
    assert peerpl.inspect(path)["steps"] == sum(map(len, written))
