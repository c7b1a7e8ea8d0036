"""`--weights peer`: how much better than chance each step's action fits its state."""

import numpy as np
import torch
from torch import Tensor

from peerpl.config.bc import BCConfig
from peerpl.demos.sampler import Batch, Sampler
from peerpl.envs.actions import ActionCoding
from peerpl.envs.spaces import Array
from peerpl.objectives.peer_ratio import pair_loss, peer_weights
from peerpl.objectives.sampling import sample
from peerpl.offline.pairs import PairLearner, PairNetworks, TrainingData, at_every_step, columns_of
from peerpl.runtime.compute import computing

_LR, _LENGTH = 1e-2, 1


def _legal_peers(data: TrainingData, masks: Array) -> Array:
    """For each step of the file, a legal action, drawn by how often the training steps have each."""
    coding, rng = ActionCoding(data.store.env.action_space), np.random.default_rng(0)
    counts = coding.counts(coding.labels(data.store.actions[data.steps]), data.weights) + 1e-9
    labels = [sample(one, rng.random(len(masks))) for one in coding.by_dimension(masks * counts)]
    return coding.actions(np.stack(labels, axis=1)).reshape(len(masks), -1)


class PeerRatios:
    """A classifier of true pairs (s, a) against peer pairs, which have another step's action.

    Attributes:
        log_ratios: its logit for each of the steps, which estimates log p(a|s) / m(a).
    """

    def __init__(self, data: TrainingData) -> None:
        with computing(data.runtime, data.store.env) as compute:
            self._networks = PairNetworks(data, 1).to(compute.device)
            peers = {} if data.store.masks is None else {"peers": _legal_peers(data, data.store.masks)}
            sampler = Sampler(data.store, columns_of(data.store) | peers, compute.device)
            PairLearner(data, self._networks, self._loss, lr=_LR, length=_LENGTH).fit(sampler, "peer ratio")
            self.log_ratios = at_every_step(data, sampler, lambda batch: self._logits(batch)[0])

    def _logits(self, batch: Batch) -> Tensor:
        """Of the true pairs and of the peer pairs. A batch is shuffled, so its previous step is a peer."""
        features = self._networks.encoder(batch["observations"])
        actions = self._networks.actions(batch["labels"])
        peers = self._networks.actions(batch["peers"]) if "peers" in batch else actions.roll(1, 0)
        pairs = features.repeat(2, 1)[None], torch.cat([actions, peers])[None]
        logits: Tensor = self._networks(*pairs).view(2, -1)
        return logits

    def _loss(self, batch: Batch) -> Tensor:
        return pair_loss(*self._logits(batch))

    def weights(self, config: BCConfig) -> Array:
        return peer_weights(self.log_ratios, float(config.xi or 0))
