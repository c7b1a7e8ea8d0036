import io
from types import SimpleNamespace

import numpy as np
from PIL import Image

import peerpl
from builders import QUIET
from crews import spoiled
from peerpl.auditing.thumbnails import thumbnails
from peerpl.demos.store import open_store


def test_the_page_of_a_camera_file_has_thumbnails(tmp_path, monkeypatch):
    monkeypatch.setattr("peerpl.offline.ranking.judges._MOST_STEPS", 1)
    config = peerpl.AuditConfig(folds=2, steps=1, suspects=2)
    peerpl.audit(spoiled(tmp_path / "d", camera=True), config, out=tmp_path / "a", runtime=QUIET)
    assert (tmp_path / "a").read_text().count("data:image/jpeg") == 4


def test_a_strip_runs_from_an_episodes_start_to_its_end(tmp_path):
    episode = SimpleNamespace(episode=11, steps=12, demonstrator=None, reason="unfinished")
    with open_store(spoiled(tmp_path / "d", camera=True), QUIET) as store:
        (picture,) = thumbnails(store, [episode])
    assert picture.caption == "Episode 11, unfinished, top"
    shades = np.asarray(Image.open(io.BytesIO(picture.jpeg)))[80, 80::164, 0]
    np.testing.assert_allclose(
        shades, 200 * np.cos(11 / 12) * (1 - np.array([0, 2, 4, 7, 9, 11]) / 30), atol=3
    )
