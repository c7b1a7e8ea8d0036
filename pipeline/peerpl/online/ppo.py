"""stable-baselines3's PPO, set up with our environments and network and run one iteration at a time."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import RolloutBufferSamples
from stable_baselines3.common.vec_env import VecEnv

from peerpl.compat import start_learning
from peerpl.config.ppo import PPOSettings
from peerpl.envs.sb3_spaces import unpacked
from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec
from peerpl.envs.vector import make_training_envs
from peerpl.errors import DivergedError, PeerPLError
from peerpl.objectives.peer_loss import legal_logits, log_policy
from peerpl.objectives.rl_losses import clipped_surrogate_loss
from peerpl.offline.adam import LeanAdam
from peerpl.policies.header import Architecture
from peerpl.policies.sb3.policy import SB3Policy
from peerpl.runtime.compute import Compute, OwnRandomness
from peerpl.runtime.records import given
from peerpl.runtime.seeds import Stream, draw_seed, generator

MAX_ROLLOUT_BYTES = 8 * 2**30
_ADAM = {"optimizer_class": LeanAdam, "optimizer_kwargs": {"eps": 1e-5}}  # the epsilon is SB3's


class CompactRolloutBuffer(RolloutBuffer):
    """Keeps observations in their own type. SB3 2.2 makes frames float32, at four times the size."""

    def reset(self) -> None:
        super().reset()
        self.observations = np.zeros(self.observations.shape, self.observation_space.dtype)


class PPORun:
    """Call `collect` and `update` in turn. `settings` must be resolved."""

    def __init__(
        self,
        env: EnvSpec,
        architecture: Architecture,
        settings: PPOSettings,
        compute: Compute,
        wrap: Callable[[VecEnv], VecEnv] = lambda envs: envs,
    ) -> None:
        self._settings, architecture = settings, architecture.model_copy(update={"critic": True})
        self._steps_before = 0
        rollout_steps, batch_size = settings.rollout_steps, settings.batch_size
        self.iteration_steps = settings.num_envs * rollout_steps
        if self.iteration_steps < 2:
            raise PeerPLError("PPO needs num_envs x rollout_steps to be at least 2")
        if self.iteration_steps * (env.observation_bytes + 32) > MAX_ROLLOUT_BYTES:
            raise PeerPLError(
                f"a rollout of num_envs x rollout_steps = {self.iteration_steps:,} steps "
                f"is past the limit of {MAX_ROLLOUT_BYTES // 2**30} GiB"
            )
        self.envs = make_training_envs(env, settings.num_envs, compute.threads, architecture.bins)
        self._wrapped = wrap(self.envs)
        self._randomness = OwnRandomness(compute.device)
        with self._randomness, warnings.catch_warnings():
            # A short last minibatch is fine.
            warnings.filterwarnings("ignore", "You have specified a mini-batch size")
            self._model = PPO(
                SB3Policy,
                self._wrapped,
                learning_rate=settings.lr,
                n_steps=rollout_steps,
                batch_size=min(batch_size, self.iteration_steps),
                n_epochs=settings.epochs,
                gamma=settings.gamma,
                gae_lambda=settings.gae_lambda,
                rollout_buffer_class=CompactRolloutBuffer,
                policy_kwargs={"env": env, "architecture": architecture, **_ADAM},
                seed=settings.seed,
                device=compute.device,
            )
        self._model.set_logger(Logger(None, []))
        assert isinstance(self._model.policy, SB3Policy)
        self.network = self._model.policy.as_network()
        self.network.encoder.in_bfloat16 = settings.precision == "bf16"
        self.optimizer = cast(LeanAdam, self._model.policy.optimizer)
        self._callback: Any = None

    @property
    def steps(self) -> int:
        return self._model.num_timesteps

    def rounded_up(self, steps: int) -> int:
        """Where a run of `steps` ends, as iterations are whole."""
        return -(-steps // self.iteration_steps) * self.iteration_steps

    def _remaining(self) -> float:
        """The share of the schedule left when the iteration began, so the last update still counts."""
        length = self._settings.schedule_steps
        return 1 - self._steps_before / length if length else 1.0

    def restart_at(self, steps: int) -> None:
        """Before the first `collect`, go on from `steps` with new episodes: simulators cannot be saved."""
        self._model.num_timesteps = steps
        with self._randomness:
            self._model.set_random_seed(draw_seed(generator(self._settings.seed, Stream.RESTART, steps)))

    def collect(self) -> float:
        """Play one rollout, and return an unbiased estimate of the policy's entropy over it."""
        model = self._model
        self._steps_before = self.steps
        with self._watching():
            if self._callback is None:
                self._callback = start_learning(model)
            model.collect_rollouts(self._wrapped, self._callback, model.rollout_buffer, model.n_steps)
        return float(-model.rollout_buffer.log_probs.mean())

    def rollout(self) -> tuple[Array, Array]:
        """The last rollout's observations, outside any view and packed, and the actions that it sampled."""
        buffer, shape = self._model.rollout_buffer, self.envs.observation_space.shape or ()
        return buffer.observations.reshape(-1, *shape), buffer.actions.reshape(-1, 1).astype(np.int64)

    def update(self) -> None:
        """SB3's own, but for the statistics that it waits for the device to report at every step."""
        model, losses = self._model, []
        self.optimizer.param_groups[0]["lr"] = self._settings.lr * self._remaining()
        with self._watching():
            for _ in range(model.n_epochs):
                for batch in model.rollout_buffer.get(model.batch_size):
                    self.optimizer.zero_grad()
                    (loss := self._loss(batch)).backward()
                    torch.nn.utils.clip_grad_norm_(model.policy.parameters(), model.max_grad_norm)
                    self.optimizer.step()
                    losses.append(loss.detach())
        if not torch.stack(losses).isfinite().all():
            raise DivergedError.at(self.steps, "the loss is NaN or infinite")

    def _loss(self, batch: RolloutBufferSamples) -> torch.Tensor:
        network, settings = self.network, self._settings
        seen, masks = unpacked(batch.observations, network.env)
        logits = legal_logits(network.actor(features := network.encoder(seen)), masks)
        everything, chosen = log_policy(logits, batch.actions.long(), given(network.head.coding).sizes)
        clip_range = settings.clip_range * self._remaining()
        surrogate = clipped_surrogate_loss(
            chosen.sum(dim=0) - batch.old_log_prob, batch.advantages, clip_range
        )
        entropy = -(everything.exp() * everything).sum(dim=0).mean()
        value_error = (given(network.critic)(features).flatten() - batch.returns).square().mean()
        loss: torch.Tensor = (
            surrogate - settings.entropy_weight * entropy + settings.value_weight * value_error
        )
        return loss

    @contextmanager
    def _watching(self) -> Iterator[None]:
        try:
            with self._randomness, np.errstate(over="ignore", invalid="ignore"):
                yield
        except ValueError as error:
            # This is how torch's Categorical refuses NaN.
            if "logits" not in str(error):
                raise
            raise DivergedError.at(self.steps, "the action probabilities are NaN") from None

    def close(self) -> None:
        self.envs.close()
