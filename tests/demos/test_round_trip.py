"""Whatever goes into a demonstration file comes out of it again."""

import json
import zlib
from dataclasses import replace

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import peerpl
from builders import QUIET, store_of
from peerpl.demos.episode import Episode, Episodes
from peerpl.demos.reader import DemosReader
from peerpl.demos.writer import write_demos
from peerpl.envs.field_types import Field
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
TEXTS = st.sampled_from([None, "", "a", "Zoë's\n"])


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
            propensities=np.full(steps, 0.25) if draw(st.booleans()) else None,
            interventions=draw(st.none() | arrays.arrays(bool, steps)),
            ending=draw(st.sampled_from([None, "terminated", "truncated"])),
            success=draw(st.none() | st.booleans()),
            episode_index=draw(st.none() | st.integers(0, 2**40)),
            **{name: draw(TEXTS) for name in ("name", "demonstrator", "task")},
        )
        for steps in draw(st.lists(st.integers(1, 5), min_size=1, max_size=3))
    ]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(files())
def test_every_space_and_every_absence(tmp_path_factory, file):
    (env, written), path = file, tmp_path_factory.mktemp("store") / "d.h5"
    write_demos(path, written, env, {})
    with peerpl.open_demos(path) as demos:
        assert demos.env == env
        for ours, theirs in zip(written, demos, strict=True):
            for name, value in vars(ours).items():
                np.testing.assert_array_equal(getattr(theirs, name), value, strict=True)
    assert peerpl.inspect(path)["steps"] == sum(map(len, written))


WIDE = EnvSpec(
    id=None, observation_space=BoxSpace(shape=(900,), dtype="float32"), action_space=DiscreteSpace(n=3)
)


def block(count, **others):
    rng = np.random.default_rng(count)
    lengths, has_final = rng.integers(1, 9, count), rng.random(count) < 0.5
    return Episodes(
        lengths=lengths,
        has_final=has_final,
        endings=rng.integers(3, size=count),
        stored=rng.integers(9, size=((lengths + has_final).sum(), 900)).astype(np.float32),
        actions=rng.integers(3, size=lengths.sum()),
        **{name: make(lengths.sum()) for name, make in others.items()},
    )


def test_blocks_and_episodes_mix_across_many_chunks(tmp_path):
    marked = replace(
        block(30, interventions=lambda steps: np.arange(steps) % 3 == 0, rewards=np.ones),
        successes=np.arange(30) % 2 == 0,
        tasks=["lift", None] * 15,
    )
    given = [block(250), marked, *block(3, propensities=np.ones), block(20)]
    written = [one for some in given for one in (some if isinstance(some, Episodes) else [some])]
    for name in "ab":
        write_demos(tmp_path / name, given, WIDE, {})
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    with DemosReader(tmp_path / "a") as reader:
        for index in [*range(len(reader)), 280, 3, 251, 3]:
            np.testing.assert_equal(vars(read := reader[index]), vars(written[index]))
            read.stored[:] = read.actions[:] = -1  # which must not change what is read next
        store = store_of(reader)
    assert store.digests.tolist() == [zlib.crc32(one.stored, zlib.crc32(one.actions)) for one in written]
    assert np.flatnonzero(store.is_marked).tolist() == list(range(250, 280))
    assert store.interventions.sum() == marked.interventions.sum()
    assert (store.tasks[249:253], store.successes[249:252]) == (
        [None, "lift", None, "lift"],
        [None, True, False],
    )


def test_a_column_with_a_row_too_few_is_never_written(tmp_path):
    with pytest.raises(ValueError, match="rows of rewards"):
        write_demos(tmp_path / "d", [block(3, rewards=lambda steps: np.ones(steps - 1))], WIDE, {})
    assert not list(tmp_path.iterdir())


def test_a_column_that_this_release_does_not_know_is_passed_over(tmp_path):
    write_demos(tmp_path / "d", [block(3)], WIDE, {})
    with h5py.File(tmp_path / "d", "r+") as file:
        file["episodes/novelty"] = [1, 2, 3]
    assert peerpl.inspect(tmp_path / "d")["episodes"] == 3


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ([np.nan, 2], None),
        ([np.inf, 0], "episode 1 hold NaN or infinite"),
        ([0, 3], "the value 3, which is no position .* 'city'"),
    ],
)
def test_fields_say_what_an_observation_may_hold(tmp_path, row, fault):
    fields = Field(name="age", missing=True), Field(name="city", type="category", values=("Bern", "Oslo"))
    env = WIDE.model_copy(
        update={"observation_space": BoxSpace(shape=(2,), dtype="float32"), "fields": fields}
    )
    episodes = [
        Episode(stored=np.float32([one]), actions=np.zeros(1, int)) for one in ([30, 0], row, [50, 1])
    ]
    write_demos(tmp_path / "d", episodes, env, {})
    with DemosReader(tmp_path / "d") as reader:
        if fault:
            with pytest.raises(peerpl.PeerPLError, match=fault):
                store_of(reader)
        else:
            np.testing.assert_equal(store_of(reader).observations(np.arange(3))[1], row)


@pytest.mark.parametrize("size", [3, 20_000], ids=["as an attribute", "as a dataset"])
def test_the_schema_goes_on_to_curated_files_and_clones(tmp_path, size):
    schema = json.dumps({"values": [f"é{number}" for number in range(size)]}, ensure_ascii=False)
    write_demos(tmp_path / "d", [block(3)], WIDE, {}, schema=schema)
    peerpl.curate(tmp_path / "d", tmp_path / "kept", runtime=QUIET)
    peerpl.train_bc(tmp_path / "kept", tmp_path / "p", peerpl.BCConfig(steps=1, xi=0), runtime=QUIET)
    assert peerpl.inspect(tmp_path / "p")["schema"] == schema
