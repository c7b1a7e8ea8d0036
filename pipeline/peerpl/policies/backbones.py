"""Pretrained image models, by way of transformers. No pickle is read, and no code that comes with a model."""

import inspect
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from peerpl.errors import PeerPLError
from peerpl.policies.shapes import FAMILIES, Backbone
from peerpl.runtime.extras import require_extra
from peerpl.runtime.progress import warn

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# The mean and deviation of each colour, in the families that were not trained with ImageNet's.
_OWN_COLOURS = {
    "clip_vision_model": ((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)),
    "siglip_vision_model": ((0.5,) * 3, (0.5,) * 3),
    "vit": ((0.5,) * 3, (0.5,) * 3),
}
_PREPROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
_MOST_LAYERS = 200


@contextmanager
def _transformers(what: str) -> Iterator[Any]:
    """The library, without its notes and progress bars, and with its failures as one line."""
    require_extra("encoders", "transformers")
    import transformers

    level = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity(logging.ERROR)
    try:
        yield transformers
    except PeerPLError:
        raise
    except Exception as error:  # it raises many kinds, as do the hub's client and safetensors
        raise PeerPLError(f"{what}: {str(error).strip().partition(chr(10))[0]}") from error
    finally:
        transformers.logging.set_verbosity(level)


def _own_settings(kind: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """Those that shape the model. Others can name a path, or a kernel to download."""
    names = inspect.signature(kind.config_class.__init__).parameters.keys() - {"self", "kwargs"}
    own = {name: value for name, value in settings.items() if name in names}
    # Before a configuration is made, as that already lists the layers.
    if sum(map(abs, [own.get("num_hidden_layers", 0), *(own.get("depths") or ())])) > _MOST_LAYERS:
        raise PeerPLError(f"a backbone may have at most {_MOST_LAYERS} layers")
    return own


def _new(transformers: Any, family: str, settings: dict[str, Any]) -> nn.Module:
    kind = getattr(transformers, FAMILIES[family].model)
    config = kind.config_class(**_own_settings(kind, settings), attn_implementation="eager")
    model: nn.Module = kind(config, **FAMILIES[family].made_with)
    return model.eval()  # batch normalisation keeps its statistics, even in training


def _parameters(transformers: Any, family: str, settings: dict[str, Any]) -> int:
    with torch.device("meta"):
        return sum(one.numel() for one in _new(transformers, family, settings).parameters())


def _preprocessor(transformers: Any, name: str) -> dict[str, Any]:
    """Empty if the model was saved without one. One that cannot be read is an error."""
    find = transformers.utils.cached_file
    if not any(find(name, file, _raise_exceptions_for_missing_entries=False) for file in _PREPROCESSOR_FILES):
        return {}
    return dict(transformers.ImageProcessingMixin.get_image_processor_dict(name)[0])


def _colours(preprocessor: dict[str, Any], family: str, name: str) -> tuple[list[float], list[float]]:
    """The mean and deviation that give the model its inputs from colours between 0 and 1."""
    given = {key: value for key, value in preprocessor.items() if value is not None}
    mean, std = _OWN_COLOURS.get(family, _IMAGENET)
    if not given.get("do_normalize", True):
        mean, std = (0.0,) * 3, (1.0,) * 3
    elif {"image_mean", "image_std"} <= given.keys():
        mean, std = given["image_mean"], given["image_std"]
    elif family == "vit":
        warn(
            f"the encoder {name} has no preprocessor_config.json with its colours, so they are scaled by "
            "ViT's 0.5; if it came from DINO or DeiT, save its image processor beside it"
        )
    white = 255 * (given.get("rescale_factor", 1 / 255) if given.get("do_rescale", True) else 1)
    return (np.broadcast_to(mean, 3) / white).tolist(), (np.broadcast_to(std, 3) / white).tolist()


def describe(name: str) -> Backbone:
    """`name` is a model on the Hugging Face Hub, or a folder that holds one."""
    if name.startswith((".", "/", "~")) and not Path(name, "config.json").is_file():
        raise PeerPLError(f"the encoder {name} is not a folder with a config.json")
    with _transformers(f"cannot read the encoder {name}") as transformers:
        stored = transformers.PretrainedConfig.get_config_dict(name)[0]
        family = stored.get("model_type")
        if (vision := f"{family}_vision_model") in FAMILIES:
            family, stored = vision, stored.get("vision_config") or {}
        if family not in FAMILIES:
            raise PeerPLError(
                f"the encoder {name} is of the kind {family}; PeerPL takes {', '.join(FAMILIES)}"
            )
        kind = getattr(transformers, FAMILIES[family].model)
        config = kind.config_class(**_own_settings(kind, stored))
        if config.num_channels != 3:
            raise PeerPLError(f"the encoder {name} takes {config.num_channels} channels, not 3")
        mean, std = _colours(_preprocessor(transformers, name), family, name)
        settings = _own_settings(kind, json.loads(config.to_json_string(use_diff=False)))
        return Backbone(
            family=family,
            settings=settings,
            channels=(getattr(config, "hidden_sizes", None) or [config.hidden_size])[-1],
            parameters=_parameters(transformers, family, settings),
            mean=mean,
            std=std,
        )


def build(backbone: Backbone) -> nn.Module:
    """With random weights. Its size is checked before any memory is taken."""
    with _transformers("the backbone cannot be built") as transformers:
        if _parameters(transformers, backbone.family, backbone.settings) != backbone.parameters:
            raise PeerPLError(f"the backbone's settings do not give its {backbone.parameters:,} weights")
        return _new(transformers, backbone.family, backbone.settings)


def load_weights(model: Any, family: str, name: str) -> None:
    """Fill a model that `build` gave with the weights of `name`."""
    with _transformers(f"cannot read the weights of the encoder {name}") as transformers:
        pretrained, found = getattr(transformers, FAMILIES[family].model).from_pretrained(
            name,
            config=model.config,
            use_safetensors=True,
            output_loading_info=True,
            **FAMILIES[family].made_with,
        )
        if missing := found["missing_keys"]:
            raise PeerPLError(f"the encoder {name} lacks the weight {sorted(missing)[0]}")
        model.load_state_dict(pretrained.state_dict())
