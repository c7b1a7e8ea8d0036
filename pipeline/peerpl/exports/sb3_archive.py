"""The zip that `PPO.load` opens.

`PPO.save` would add the kernel's version, the time, addresses in memory, and pickled schedules that hold
the path of SB3's source. `PPO.load` needs none of them, and takes its defaults for the settings left out.
"""

import io
import json
import zipfile
from typing import Any

import stable_baselines3
import torch
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.save_util import data_to_json
from torch.distributions import Bernoulli, Categorical
from torch.nn.utils.rnn import pad_sequence

from peerpl.exports.trial_run import TrialRun
from peerpl.policies.sb3.archive import EXPORTED, Exported
from peerpl.runtime.compute import OwnRandomness
from peerpl.runtime.own_files import MARK


def _saved(state: dict[str, Any]) -> bytes:
    torch.save(state, buffer := io.BytesIO())
    return buffer.getvalue()


def archive_of(policy: BasePolicy, attributes: dict[str, Any], exported: Exported) -> bytes:
    """`attributes` are the model's spaces and policy_kwargs."""
    data = json.loads(data_to_json({"policy_class": type(policy), "verbose": 0, "n_envs": 1, **attributes}))
    data["policy_class"] = {
        key: data["policy_class"][key] for key in (":type:", ":serialized:", "__module__")
    }
    members: dict[str, str | bytes] = {
        "data": json.dumps(data, indent=4),
        "pytorch_variables.pth": _saved({}),
        "policy.pth": _saved(policy.state_dict()),
        "policy.optimizer.pth": _saved(policy.optimizer.state_dict()),
        "_stable_baselines3_version": stable_baselines3.__version__,
        EXPORTED: exported.model_dump_json(),
    }
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.comment = MARK.encode()
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)  # which has a fixed date
    return buffer.getvalue()


def _probabilities(distribution: Any) -> torch.Tensor | None:
    if isinstance(distribution, Bernoulli):
        return torch.stack([1 - distribution.probs, distribution.probs], dim=2)
    if isinstance(distribution, list):
        return pad_sequence([one.probs.T for one in distribution]).permute(2, 1, 0)
    return distribution.probs if isinstance(distribution, Categorical) else None


def check_archive(archive: bytes, trial: TrialRun, *, greedy: bool) -> None:
    """Load it as its user will. SB3 takes no outside noise, but equal probabilities sample alike."""
    with OwnRandomness(torch.device("cpu")), torch.no_grad():
        policy = stable_baselines3.PPO.load(io.BytesIO(archive), device="cpu", n_steps=1).policy
        trial.check_actions(policy.predict(trial.observations, deterministic=True)[0], sampled=False)
        if greedy:
            trial.check_actions(policy.predict(trial.observations)[0], sampled=False)
            return
        theirs: Any = policy.get_distribution(policy.obs_to_tensor(trial.observations)[0])
        if (probabilities := _probabilities(theirs.distribution)) is not None:
            trial.check_probabilities(probabilities.numpy())
