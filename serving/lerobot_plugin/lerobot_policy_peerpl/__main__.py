"""Write the folder that LeRobot's --policy.path takes, from a policy that PeerPL exported to ONNX."""

import argparse
import math
import sys
from pathlib import Path

from lerobot.configs.types import FeatureType, PolicyFeature

import peerpl_serve
from lerobot_policy_peerpl.configuration_peerpl import MODEL_FILE, PeerPLConfig
from lerobot_policy_peerpl.features import parts_of
from lerobot_policy_peerpl.processor_peerpl import make_peerpl_pre_post_processors
from peerpl_serve.cameras import Camera, is_image_sized
from peerpl_serve.fields import TASK_KEY
from peerpl_serve.spec import Part, Spec


def _feature(name: str, part: Part) -> PolicyFeature:
    if is_image_sized(part.shape):
        height, width, channels = Camera.of(name, part.resized_from or part.shape, 0).shape
        return PolicyFeature(FeatureType.VISUAL, (channels, height, width))
    kind = FeatureType.ENV if name == "observation.environment_state" else FeatureType.STATE
    return PolicyFeature(kind, part.shape)


def config_of(spec: Spec) -> PeerPLConfig:
    joints = spec.actions.names
    # LeRobot puts a state with the same names into the actions' order too.
    would_shuffle = [name for name in spec.names if name in joints] not in ([], joints)
    return PeerPLConfig(
        input_features={
            name: _feature(name, one) for name, one in parts_of(spec).items() if name != TASK_KEY
        },
        output_features={"action": PolicyFeature(FeatureType.ACTION, (math.prod(spec.actions.shape),))},
        action_feature_names=None if would_shuffle else joints,
    )


def write_folder(model: Path, folder: Path) -> None:
    config = config_of(peerpl_serve.load(model).spec)
    if (folder / "config.json").exists() and '"peerpl"' not in (folder / "config.json").read_text():
        raise peerpl_serve.PeerPLError(f"{folder} holds another kind of policy; choose a new folder")
    config.save_pretrained(folder)
    for steps in make_peerpl_pre_post_processors(config):
        steps.save_pretrained(folder, config_filename=f"{steps.name}.json")
    # By way of another name, as a full disk must not cost the model that is in service.
    (partial := folder / f".{MODEL_FILE}.partial").write_bytes(model.read_bytes())
    partial.replace(folder / MODEL_FILE)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m lerobot_policy_peerpl", description=__doc__)
    parser.add_argument("model", type=Path, help="what 'peerpl export --to onnx' wrote")
    parser.add_argument("folder", type=Path, help="the folder to write")
    try:
        write_folder(**vars(parser.parse_args()))
    except (peerpl_serve.PeerPLError, OSError) as error:
        sys.exit(f"Error: {error}")
