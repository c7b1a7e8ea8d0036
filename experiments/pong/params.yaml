# The paper's Pong experiment, as far as two cores do it in an afternoon. ../atari has the whole protocol.
expert:  # PPO that learns Pong in about two thirds of the time of the paper's
  env: Pong
  steps: 1400000
  target_return: 12
  schedule_steps: 0
  num_envs: 16
  epochs: 3
  lr: 4.0e-4
  clip_range: 0.2
  value_weight: 0.25
  seed: 0

record:
  episodes: 100
  seed: 0

clone:  # the batch and the learning rate are the paper's by default
  steps: 11000
xis: [0, 0.5]
seeds: [0, 1, 2]

selection: {checkpoints: 10, last: 3, episodes: 4}
reported: {sampled: 34, greedy: 12}  # episodes for each seed
experts_episodes: {sampled: 102, greedy: 36}
