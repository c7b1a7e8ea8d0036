"""`--weights peer`: how much better than chance each step's action fits its state."""

import torch
from torch import Tensor

from peerpl.config.bc import BCConfig
from peerpl.demos.sampler import Batch, Sampler
from peerpl.envs.spaces import Array
from peerpl.objectives.peer_ratio import pair_loss, peer_weights
from peerpl.offline.pairs import Fitting, PairNetworks, at_every_step, columns_of, fit
from peerpl.runtime.compute import computing

_LR, _LENGTH = 1e-2, 1


class PeerRatios:
    """A classifier of true pairs (s, a) against peer pairs, which have another step's action.

    Attributes:
        log_ratios: its logit for each of the steps, which estimates log p(a|s) / m(a).
    """

    def __init__(self, on: Fitting) -> None:
        with computing(on.runtime, on.store.env) as compute:
            self._networks = PairNetworks(on, 1).to(compute.device)
            sampler = Sampler(on.store, columns_of(on.store), compute.device)
            fit(on, self._networks, sampler, self._loss, label="peer ratio", lr=_LR, length=_LENGTH)
            self.log_ratios = at_every_step(on, sampler, lambda batch: self._logits(batch)[0])

    def _logits(self, batch: Batch) -> Tensor:
        """Of the true pairs and of the peer pairs. A batch is shuffled, so its previous step is a peer."""
        features = self._networks.encoder(batch["observations"])
        actions = self._networks.actions(batch["actions"])
        pairs = features.repeat(2, 1)[None], torch.cat([actions, actions.roll(1, 0)])[None]
        logits: Tensor = self._networks(*pairs).view(2, -1)
        return logits

    def _loss(self, batch: Batch) -> Tensor:
        return pair_loss(*self._logits(batch))

    def weights(self, config: BCConfig) -> Array:
        return peer_weights(self.log_ratios, float(config.xi or 0))
