"""A pretrained model gets the colours that transformers' own image processor would give it."""

import numpy as np
import pytest
import transformers

from peerpl import PeerPLError
from peerpl.policies.backbones import describe

TINY = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
PIXEL = np.array([10, 120, 250], np.uint8)


def check_colours(folder, processor):
    backbone = describe(str(folder))
    expected = processor(np.full((8, 8, 3), PIXEL))["pixel_values"][0][:, 0, 0]
    np.testing.assert_allclose((PIXEL / 255 - backbone.mean) / backbone.std, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("model", "processor"), [("ViT", "ViT"), ("SiglipVision", "Siglip"), ("CLIPVision", "CLIP")]
)
def test_without_a_preprocessor_a_family_has_its_own_colours(tmp_path, model, processor):
    getattr(transformers, f"{model}Config")(**TINY).save_pretrained(tmp_path)
    check_colours(tmp_path, getattr(transformers, f"{processor}ImageProcessor")())


@pytest.mark.parametrize(
    "settings",
    [
        {"do_normalize": False},
        {"image_mean": 0.3, "image_std": 0.2},
        {"do_rescale": False},
        {"rescale_factor": 0.01},
    ],
)
def test_a_preprocessor_has_the_last_word(tmp_path, settings):
    transformers.ViTConfig(**TINY).save_pretrained(tmp_path)
    (processor := transformers.ViTImageProcessor(**settings)).save_pretrained(tmp_path)
    check_colours(tmp_path, processor)


def test_a_broken_preprocessor_is_not_taken_for_none(tmp_path):
    transformers.ViTConfig(**TINY).save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text("{")
    with pytest.raises(PeerPLError, match="not a valid JSON"):
        describe(str(tmp_path))
