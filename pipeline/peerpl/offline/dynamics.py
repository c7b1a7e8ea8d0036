"""An ensemble of learned models of the environment, which knows where it cannot be trusted."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from peerpl.demos.sampler import Batch, Sampler
from peerpl.demos.splits import spread
from peerpl.envs.actions import ActionCoding
from peerpl.envs.spaces import Array, DiscreteSpace
from peerpl.objectives.robust_scale import observation_fences
from peerpl.offline.field_moves import FieldMove
from peerpl.offline.outcomes import ranking_rewards
from peerpl.offline.pairs import PairLearner, PairNetworks, TrainingData, at_every_step, columns_of
from peerpl.runtime.compute import computing

MEMBERS = 4
_LR, _LENGTH, _SAMPLE_VALUES = 1e-2, 2, 2**21
# The data counts as thin where the members disagree this many times more than on nearly all of it.
_NEARLY_ALL, _DOUBT = 0.995, 5.0
_SKILL = 3  # standard errors of a correlation
_FARTHEST = 10  # standard deviations of a change, past which it is a glitch or a wrap, and pulls no harder


class Prediction(NamedTuple):
    """By row: the next observation and mask, the reward, the chance of ending, and whether data is thin."""

    observations: Array
    masks: Array | None
    rewards: Array
    endings: Array
    lost: Array


def _usual_sizes(changes: Array) -> Array:
    """Of each column's changes. A clock always changes alike, and a flag so seldom that it looks wild."""
    ordinary = ~observation_fences(changes).wild(changes)
    sizes = np.maximum(changes.std(axis=0, where=ordinary), abs(changes.mean(axis=0, where=ordinary)))
    return np.asarray(np.where(sizes, sizes, np.maximum(changes.std(axis=0), 1e-9)))


def _outcomes(outputs: Tensor) -> Tensor:
    """The standardised reward and the chance of ending, on the second axis."""
    return torch.stack([outputs[:, 0], outputs[:, 1].sigmoid()], dim=1)


class Dynamics:
    """Each member predicts the reward, the termination and the next observation, with its spread.

    For a Discrete observation, the last is a choice among the states. For any other it is a change. Where the
    file has masks, they are followed by the log-odds that each action will be legal. Last come the logits of
    each field that is a category or may be missing. A change from a missing number is one from its mean.
    """

    def __init__(self, on: TrainingData) -> None:
        store, self._on = on.store, on
        self._space = space = store.env.observation_space
        self._states = space.n if isinstance(space, DiscreteSpace) else 0
        size = math.prod(space.shape)
        sample = spread(on.steps, max(64, _SAMPLE_VALUES // size))
        now, after = (
            store.observations(sample, after=one).reshape(len(sample), -1).astype(np.float64)
            for one in (False, True)
        )
        self._moves = slice(2, end := 2 + (self._states or 2 * size))
        self._legal = slice(end, end := end + (0 if store.masks is None else store.masks.shape[1]))
        self._fields: list[tuple[FieldMove, slice]] = []
        for column, field in enumerate(store.env.fields):
            if field.may_be_missing:
                move = FieldMove(column, field, now, after)
                self._fields.append((move, slice(end, end := end + move.width)))
        self._networks = PairNetworks(on, MEMBERS, end)
        self._is_number = torch.from_numpy(~np.isin(np.arange(size), store.env.categories))[:, None]
        seen = np.ma.masked_invalid(np.concatenate([now, after]))
        self._mean = torch.from_numpy(seen.mean(axis=0).filled(0))[:, None]
        self._spread = torch.from_numpy(seen.std(axis=0).filled(1).clip(min=1e-9))[:, None]
        self._change_scale = torch.from_numpy(_usual_sizes(np.nan_to_num(after - now)))[:, None]
        self._ends = seen.min(axis=0).filled(0), seen.max(axis=0).filled(0)
        self._is_whole = (seen == seen.round()).all(axis=0).filled(False)
        rewards = ranking_rewards(store)[sample]
        self._reward_scale = float(rewards.mean()), float(rewards.std()) or 1e-9
        self._limit, self._fixed = math.inf, np.full(2, np.nan)

    def _outputs(self, observations: Tensor, actions: Tensor) -> Tensor:
        inputs = self._networks.encoder(observations), self._networks.actions(actions)
        outputs: Tensor = self._networks(*(one.expand(MEMBERS, -1, -1) for one in inputs))
        return outputs

    def _origins(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """(size, rows): what each change is measured from, and its unit."""
        now = observations.double().reshape(len(observations), -1).T
        if not self._fields:
            return now, self._change_scale
        return torch.where(now.isnan(), self._mean, now), torch.where(
            now.isnan(), self._spread, self._change_scale
        )

    def _losses(self, batch: Batch) -> Tensor:
        outputs = self._outputs(batch["observations"], batch["actions"])
        rewards, terminal, has_next = batch["figures"].T
        now, after = batch["observations"], batch["next_observations"]
        if isinstance(self._space, DiscreteSpace):
            states = (after.long() - self._space.start).expand(MEMBERS, -1)
            moving = functional.cross_entropy(outputs[:, self._moves], states, reduction="none")
        else:
            now, after = now.reshape(len(now), -1), after.reshape(len(now), -1)
            origins, units = self._origins(now)
            changes = ((after.double().T - origins) / units).float()
            means, log_spreads = outputs[:, self._moves].chunk(2, dim=1)
            errors = means - changes.nan_to_num().clamp(-_FARTHEST, _FARTHEST)
            # The spread learns apart from the mean, which would otherwise neglect whatever is hard.
            surprise = (errors.detach().abs() + 1e-4) * (-log_spreads).exp() + log_spreads
            moving = ((errors.square() + 0.01 * surprise) * (self._is_number & ~changes.isnan())).sum(dim=1)
            for move, own in self._fields:
                moving = moving + move.loss(outputs[:, own], now, after)
        ending = functional.softplus(outputs[:, 1]) - terminal * outputs[:, 1]
        losses: Tensor = (outputs[:, 0] - rewards).square() + ending + has_next * moving
        if "next_masks" in batch:
            odds, legal = outputs[:, self._legal], batch["next_masks"].T
            losses = losses + batch["goes_on"] * (functional.softplus(odds) - legal * odds).sum(dim=1)
        return losses.mean(dim=-1)

    def _disagreement(self, outputs: Tensor) -> Tensor:
        moves = outputs[:, self._moves]
        moves = moves.softmax(dim=1) if self._states else moves.chunk(2, dim=1)[0] * self._is_number
        moves = torch.cat([moves, *(outputs[:, own].softmax(dim=1) for _, own in self._fields)], dim=1)
        return (moves - moves.mean(dim=0)).square().mean(dim=0).sum(dim=0).sqrt()

    def _constants(self, sampler: Sampler, truths: Array) -> Array:
        """The mean reward and chance of ending, if held-out steps show that noise was learned. Else NaN."""
        on = self._on
        held_out = on._replace(steps=np.setdiff1d(np.arange(len(truths)), on.steps))
        if not held_out.steps.size:
            return np.full(2, np.nan)
        guesses = at_every_step(
            held_out,
            sampler,
            lambda batch: _outcomes(self._outputs(batch["observations"], batch["actions"])).mean(0).T,
        )
        guesses, actual = (
            one - one.mean(axis=0, dtype=np.float64) for one in (guesses, truths[held_out.steps])
        )
        shared = (guesses * actual).mean(axis=0)
        unshared = np.maximum(guesses.var(axis=0) * actual.var(axis=0) - shared**2, 0)
        chance = np.sqrt(unshared / max(len(actual) - 2, 1))
        return np.where(shared < _SKILL * chance, truths.mean(axis=0), np.nan)

    def learn(self) -> dict[str, Array]:
        """What `restore` takes."""
        on, store = self._on, self._on.store
        mean, scale = self._reward_scale
        rewards = (ranking_rewards(store) - mean) / scale
        figures = np.stack([rewards, *store.endings()], axis=1).astype(np.float32)
        columns = {**columns_of(store), "figures": figures}
        if store.masks is not None:
            goes_on = ~store.is_last(np.arange(len(figures)))
            columns |= {"next_masks": np.roll(store.masks, -1, axis=0), "goes_on": goes_on}
        with computing(on.runtime.replace(device="cpu"), store.env) as compute:
            sampler = Sampler(store, columns, compute.device, with_next=True)
            PairLearner(on, self._networks, self._losses, lr=_LR, length=_LENGTH).fit(sampler, "models")
            doubts = at_every_step(
                on,
                sampler,
                lambda batch: self._disagreement(self._outputs(batch["observations"], batch["actions"])),
            )
            constants = self._constants(sampler, figures[:, :2])
        weights = {name: one.detach().numpy() for name, one in self._networks.named_parameters()}
        return {**weights, "disagreement": np.quantile(doubts, [_NEARLY_ALL]), "constants": constants}

    def restore(self, learnt: dict[str, Array]) -> None:
        with torch.no_grad():
            for name, parameter in self._networks.named_parameters():
                parameter.copy_(torch.tensor(learnt[name]))
        self._limit, self._fixed = _DOUBT * float(learnt["disagreement"][0]), learnt["constants"]

    @property
    def draws(self) -> int:
        """How many a step takes for each row."""
        return math.prod(self._space.shape) + len(self._fields) + self._legal.stop - self._legal.start

    def _masks(self, odds: Tensor, draws: Array) -> Array:
        """The action that is nearest to being legal always is."""
        margins = ActionCoding(self._on.store.env.action_space).by_dimension(odds.sigmoid().numpy() - draws)
        return np.hstack([one >= np.minimum(one.max(axis=1, keepdims=True), 0) for one in margins])

    @torch.inference_mode()
    def step(self, observations: Array, actions: Array, members: Array, draws: Array) -> Prediction:
        """Each row by its own member. `draws` are (rows, `self.draws`), uniform in (0, 1)."""
        rows = len(observations)
        outputs = self._outputs(torch.from_numpy(observations), torch.from_numpy(actions.reshape(rows, -1)))
        lost = (self._disagreement(outputs) > self._limit).numpy()
        own = outputs[members, :, np.arange(rows)]
        draws, chances, rest = np.split(draws, np.cumsum([observations[0].size, len(self._fields)]), axis=1)
        masks = self._masks(own[:, self._legal], rest) if rest.size else None
        if isinstance(self._space, DiscreteSpace):
            passed = own[:, self._moves].softmax(dim=1).cumsum(dim=1)[:, :-1].numpy() < draws
            after = passed.sum(axis=1) + self._space.start
        else:
            means, log_spreads = own[:, self._moves].chunk(2, dim=1)
            noise = torch.special.ndtri(torch.from_numpy(draws)) * math.sqrt(math.pi / 2)
            origins, units = self._origins(torch.from_numpy(observations))
            after = (origins.T + (means + log_spreads.clamp(max=2).exp() * noise) * units.T).numpy()
            after = np.where(self._is_whole, after.round(), after).clip(*self._ends)
            for (move, logits), chance in zip(self._fields, chances.T, strict=True):
                now, both = (
                    observations.reshape(rows, -1)[:, move.column],
                    np.c_[chance, draws[:, move.column]],
                )
                after[:, move.column] = move.following(own[:, logits], now, after[:, move.column], both)
        mean, scale = self._reward_scale
        rewards, endings = np.where(np.isnan(self._fixed), _outcomes(own).numpy(), self._fixed).T
        after = after.astype(observations.dtype).reshape(observations.shape)
        return Prediction(after, masks, rewards * scale + mean, endings, lost)
