# The paper's Pong experiment, as far as two cores do it in an afternoon. ../atari has the whole protocol.
expert:  # PPO's settings are the paper's by default.
  env: Pong
  steps: 1400000
  seed: 0

record:
  episodes: 100
  seed: 0

clone:  # the batch and the learning rate are the paper's by default
  steps: 20000
xis: [0, 0.5]
seeds: [0, 1, 2]

selection: {checkpoints: 10, last: 3, episodes: 4}
reported: {sampled: 34, greedy: 12}  # episodes for each seed
experts_episodes: {sampled: 102, greedy: 36}
