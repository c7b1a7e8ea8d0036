import numpy as np
import pytest

import peerpl
from builders import QUIET
from peerpl import BCConfig, PeerPLError
from peerpl.policies.files import read_header

SEEN = np.linspace(-1, 1, 40)


def log(path, slope, columns="obs_x,obs_y"):
    rows = np.column_stack([np.arange(40) % 4, SEEN, SEEN**2, slope * SEEN])
    np.savetxt(
        csv := path.with_suffix(".csv"),
        rows[np.argsort(rows[:, 0])],
        delimiter=",",
        header=f"episode,{columns},action",
    )
    peerpl.import_demos(csv, path, runtime=QUIET)
    return path


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    demos = log(tmp_path_factory.mktemp("first") / "d.h5", 1)
    config = BCConfig(xi=0, steps=150, hidden=(16,), validation=0)
    return peerpl.train_bc(demos, demos.with_name("first"), config, runtime=QUIET)


@pytest.mark.parametrize(("slope", "steps", "expected"), [(0.3, 1, 1), (-2, 500, -2)])
def test_it_starts_as_the_checkpoint_and_ends_as_the_file(first, tmp_path, cli, slope, steps, expected):
    """Neither file's range of actions, which is all that is known of their bounds, limits the other's."""
    line, out = f"train-bc --steps {steps} --validation 0 --init", tmp_path / "p"
    assert not cli(line, first, log(tmp_path / "d.h5", slope), "--out", out).status
    actions, _ = peerpl.load_policy(out).predict(np.column_stack([SEEN, SEEN**2]))
    np.testing.assert_allclose(actions.ravel(), expected * SEEN, atol=0.15)
    header = read_header(out)
    np.testing.assert_allclose(header.ranges, [[-1, 1], [39**-2, 1]], rtol=1e-5)
    assert header.training.init_sha256 == peerpl.inspect(first)["sha256"]
    assert (header.architecture.hidden, len(header.learnt_digests())) == ((16,), 8)


@pytest.mark.parametrize(
    ("columns", "settings", "fault"),
    [
        ("obs_y,obs_x", {}, "has 'obs_y' where .* has 'obs_x'"),
        ("obs_x,obs_y", {"xi": 0.5}, "--init keeps its head, point, with which xi needs --weights peer"),
        ("obs_x,obs_y", {"head": "flow"}, "head cannot differ from that of --init, point"),
        ("obs_x,obs_y", {"xi": "auto"}, "neither --xi auto"),
    ],
)
def test_what_does_not_fit_is_refused(first, tmp_path, columns, settings, fault):
    with pytest.raises(PeerPLError, match=fault):
        peerpl.train_bc(log(tmp_path / "d.h5", 1, columns), tmp_path / "p", BCConfig(**settings), init=first)
