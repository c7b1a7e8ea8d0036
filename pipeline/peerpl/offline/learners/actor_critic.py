"""`actor-critic`: TD3+BC (Fujimoto and Gu, 2021), with ReBRAC's normalised critics (Tarasov et al., 2023).

The actor minimises -Q(s, pi(s)) / mean|Q| + alpha * w * distance(pi(s), a), where w is the step's weight.
With `pull_beta`, w is also larger where the critic rates the log's action a above the actor's own.
For a choice, Q is averaged over the actor's probabilities, and the distance is the cross-entropy.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from peerpl.config.methods import USUAL_ACTOR_CRITIC
from peerpl.demos.sampler import Batch, Draws, Sampler
from peerpl.demos.store import Store
from peerpl.envs.masks import flags_of
from peerpl.envs.spaces import Array
from peerpl.objectives.advantages import WEIGHT_CAP
from peerpl.objectives.legal import ILLEGAL
from peerpl.objectives.peer_loss import legal_logits
from peerpl.offline.data_scales import clipped_actions
from peerpl.offline.hiding import Hiding
from peerpl.offline.learners.learner import Lesson, PolicyLearner
from peerpl.offline.outcomes import ranking_rewards
from peerpl.offline.pairs import new_layers
from peerpl.offline.trainer import Learner, Parts, Rate
from peerpl.policies.stacked import Population
from peerpl.runtime.records import given
from peerpl.runtime.seeds import Stream, draw_seed, generator

GAMMA = 0.99
_ACTOR_EVERY, _BATCHES = 2, 2
_NOISE, _MOST_NOISE = 0.2, 0.5  # on the target's action, in standard deviations of the log's
_DOUBT = 0.1


class Critics(nn.Module):
    """Twin networks for each member, from (members, batch, inputs) to (2, members, batch, outputs)."""

    def __init__(self, members: int, widths: list[int]) -> None:
        super().__init__()
        layers = [[one.mT.repeat_interleave(members, 0) for one in own] for own in new_layers(2, widths)]
        self.weights, self.biases = (
            nn.ParameterList(map(Tensor.contiguous, own)) for own in zip(*layers, strict=True)
        )

    def forward(self, inputs: Tensor, twins: int = 2) -> Tensor:
        values, count = inputs.repeat(twins, 1, 1), twins * len(inputs)
        for number, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if number:  # normalising bounds Q at actions that the log never took
                values = functional.layer_norm(values, values.shape[-1:]).relu_()
            values = torch.baddbmm(bias[:count], values, weight[:count])
        return values.view(twins, -1, *values.shape[1:])


def returns_ahead(store: Store, rewards: Array, count: int) -> tuple[Array, Array, Array]:
    """For each step: the discounted reward of `count` steps, the discount of what follows, and their last."""
    steps, terminal = np.arange(len(rewards)), store.endings()[0]
    ends = (store.starts + store.lengths - 1)[store.episodes_of(steps)]
    last, ahead = np.minimum(steps + count - 1, ends), range(count)
    returns = sum(
        GAMMA**one * rewards[np.minimum(steps + one, last)] * (steps + one <= last) for one in ahead
    )
    discounts = GAMMA ** (1 + last - steps) * ~terminal[last]
    return np.asarray(returns, np.float32), discounts.astype(np.float32), last


def reward_scale(rewards: Array, value: float = USUAL_ACTOR_CRITIC["value_scale"]) -> float:
    """What to multiply them by, so that Q is about as large as `value`."""
    return float(value * (1 - GAMMA) / (np.abs(rewards).mean() or 1))


class ActorCritic(Learner):
    """Learns from (members, batch, ...) batches, be they of a log or of play.

    Those have `observations`, the action `taken`, the `returns` of a few steps, the observation `after` them
    with its `discounts`, and the `targets` of the pull with its `weights`, which are alpha * w.
    """

    def __init__(
        self,
        actor: Population,
        hidden: Sequence[int],
        rate: Rate,
        seed: int,
        pull_betas: Sequence[float] = (),
        target_rate: float = USUAL_ACTOR_CRITIC["target_rate"],
    ) -> None:
        super().__init__()
        head, first = actor.head, next(actor.actors.parameters())
        self._actor, self._is_choice = actor, head.coding is not None
        self._betas = first.new_tensor(pull_betas)[:, None] if any(pull_betas) else None
        self._noise, self._seed = torch.Generator(), draw_seed(generator(seed, Stream.PEERS)) // 2
        inputs, outputs = (0, head.width) if self._is_choice else (head.width, 1)
        self._critics = Critics(len(first), [actor.encoder.features_dim + inputs, *hidden, outputs]).to(
            first.device
        )
        self._train_actor = self.optimiser("actor", actor, rate)
        self._train_critics = self.optimiser("critics", self._critics, rate)
        self._target_actor, self._follow_actor = self.follower("target actor", actor, target_rate)
        self._targets, self._follow_critics = self.follower("target critics", self._critics, target_rate)

    def _values(self, critics: Critics, seen: Tensor, actions: Tensor, twins: int = 2) -> Tensor:
        """(twins, members, batch). A choice comes as probabilities."""
        with torch.no_grad():
            features = self._target_actor.encoder(seen.flatten(0, 1)).unflatten(0, seen.shape[:2])
        if self._is_choice:
            return (critics.forward(features, twins) * actions).sum(dim=-1)
        return critics.forward(torch.cat([features, actions], dim=-1), twins)[..., 0]

    def _actions(self, outputs: Tensor, masks: Tensor | None) -> Tensor:
        if self._is_choice:
            return legal_logits(outputs, masks).softmax(dim=-1)
        return outputs.clamp(*self._actor.head.get_buffer("scaled_limits"))

    def _critic_errors(self, batch: Batch, step: int) -> tuple[Tensor, Tensor]:
        """Of the twins, and the first one's value of the action that was taken."""
        taken = batch["taken"]
        with torch.no_grad():
            outputs = self._target_actor(batch["after"])
            if self._is_choice:
                taken = functional.one_hot(taken[..., 0].long(), outputs.shape[-1])
            else:
                noise = _NOISE * torch.randn(
                    outputs.shape[1:], generator=self._noise.manual_seed(self._seed + step)
                )
                outputs += noise.clamp(-_MOST_NOISE, _MOST_NOISE).to(outputs.device)
            later = self._values(
                self._targets, batch["after"], self._actions(outputs, batch.get("next_masks"))
            )
            backup = batch["returns"] + batch["discounts"] * later.amin(dim=0)
        values = self._values(self._critics, batch["observations"], taken)
        return values - backup, values[0].detach()

    def _weights(self, batch: Batch, advantages: Tensor) -> Tensor:
        if self._betas is None:
            return batch["weights"]
        scores = functional.layer_norm(advantages, advantages.shape[1:], eps=1e-12)
        favour = (self._betas * scores).exp().clamp(max=WEIGHT_CAP)
        return batch["weights"] * favour / favour.mean(dim=1, keepdim=True)

    def _actor_losses(self, batch: Batch, of_taken: Tensor) -> Tensor:
        seen, masks, taken = batch["observations"], batch.get("masks"), batch["targets"]
        outputs = self._actor(seen)
        actions = self._actions(outputs, masks)
        (values,) = self._values(self._critics, seen, actions, twins=1)
        if self._is_choice:
            logits = legal_logits(outputs, masks).mT
            distances = functional.cross_entropy(logits, taken[..., 0].long(), reduction="none")
            # A little weight on every legal action keeps its gradient alive.
            distances = distances - _DOUBT * (logits.log_softmax(dim=1) * (logits > ILLEGAL / 2)).mean(dim=1)
        else:
            # Where the log is always at a bound, the outputs pass it, and no error of the critic moves them.
            distances = self._actor.head.loss(torch.sub, outputs, taken).square().mean(dim=-1)
        pull = (self._weights(batch, of_taken - values.detach()) * distances).mean(dim=1)
        losses: Tensor = pull - values.mean(dim=1) / (values.detach().abs().mean(dim=1) + 1e-6)
        return losses

    def update(self, batch: Batch, step: int) -> Parts:
        errors, of_taken = self._critic_errors(batch, step)
        self._train_critics(losses := errors.square().mean(dim=(0, 2)), step)
        self._follow_critics()
        if step % _ACTOR_EVERY == 0:
            self._train_actor(self._actor_losses(batch, of_taken), step)
            self._follow_actor()
        return [{"loss": losses}]


class OnLog(PolicyLearner):
    """The actor-critic, with all its batches from a file."""

    def __init__(self, lesson: Lesson) -> None:
        super().__init__(lesson)
        store, head, rewards = self.store, self.population.head, ranking_rewards(self.store)
        scale = reward_scale(rewards, given(self.config.value_scale))
        returns, discounts, last = returns_ahead(store, scale * rewards, given(self.config.lookahead))
        columns = {"returns": returns, "discounts": discounts, "last": last, "weights": self._weights()}
        columns["targets"] = head.targets(clipped_actions(store))
        columns["taken"] = columns["targets"] if store.taken is store.actions else head.targets(store.taken)
        if store.masks is not None:
            masks = store.masks | flags_of(store.actions, store.env.action_space)
            columns |= {"masks": masks, "next_masks": masks[last + ~store.is_last(last)]}
        self.sampler = Sampler(store, columns, self.device)
        betas = [given(one.config.pull_beta) for one in self.members]
        self._core = ActorCritic(
            self.population,
            self.config.hidden,
            self.rate,
            self.config.seed,
            betas,
            given(self.config.target_rate),
        )
        self.state, self._hiding = self._core.state, Hiding(store, self.population)

    def _weights(self) -> Array:
        """(steps, members), with a mean of alpha. The critics learn from every step alike."""
        weights = np.zeros((len(self.store.rewards), len(self.members)), np.float32)
        for own, member in zip(weights.T, self.members, strict=True):
            own[member.draws.steps] = 1 if member.draws.weights is None else member.draws.weights
            own *= given(member.config.alpha) / own[member.steps_in(self.store)].mean()
        return weights

    def batches(self, first: int) -> Iterator[Batch]:
        draws = [Draws(one.steps_in(self.store), one.config.seed) for one in self.members]
        rows, size = torch.arange(len(draws)), _BATCHES * self.config.batch_size
        for batch in self.sampler.batches(draws, size, first, self.config.steps):
            after = torch.from_numpy(self.store.observations(batch["last"].cpu().numpy(), after=True))
            yield batch | {"after": after.to(self.device), "weights": batch["weights"][rows, :, rows]}

    def update(self, batch: Batch, step: int) -> Parts:
        with self._hiding.at(step, batch["returns"].shape[1]):
            (parts,) = self._core.update(batch, step)
        # In the values' own units, so that a large scale is not taken for divergence.
        return [{"loss": parts["loss"] / given(self.config.value_scale) ** 2}]
