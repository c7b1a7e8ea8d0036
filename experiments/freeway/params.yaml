# The paper's Freeway experiment, with the protocol of ../boxing. ../atari has the whole protocol.
expert:  # PPO's settings are the paper's by default.
  env: Freeway
  steps: 2000000
  seed: 0

record:
  episodes: 100
  seed: 0

clone:  # the batch and the learning rate are the paper's by default
  steps: 11000  # as its shortest runs
xis: [0, 0.5]
seeds: [0, 1, 2]

selection: {checkpoints: 10, last: 2, episodes: 3}
reported: {sampled: 20, greedy: 10}  # episodes for each seed
experts_episodes: {sampled: 102, greedy: 20}

# The paper's other values of xi, on the encoder of the first BC clone. With one selection seed, all play alike.
screen: {methods: [peer], xis: [0.2, 0.5, 1], selection_seeds: 1, selection_episodes: 10, seeds: 1, episodes: 2}
