# What `dvc repro` runs. Each section takes any setting of its command (`peerpl COMMAND --help`).
# A setting that is null or left out has a default for the kind of environment, so `env` is the
# only line that another task needs, e.g. Acrobot-v1 or Pong.
env: CartPole-v1

# peerpl train-expert
expert:
  steps: null  # 8,192 for vectors, 1.4M for Atari
  seed: 0

# peerpl record, once for each entry
demonstrators:
  undertrained:
    episodes: 100
    seed: 0
  biased:
    episodes: 100
    seed: 1
    greedy: true
    noise_rates: {"1": 0.55}  # action 1 overwrites 55% of the labels

# peerpl study, once for each demonstrator
clone:
  stage: train-bc
  settings:
    steps: null  # 1,500 or more for vectors, 20,000 for Atari
  grid:
    xi: [0, 0.5, 0.75, 1]
    seed: [0, 1, 2, 3, 4]
  selection_seeds: [100, 101]
  evaluate:  # peerpl evaluate, for every clone and for the expert
    episodes: 20
    seed: 0

# peerpl study, with the undertrained demonstrations in the replay memory (DQN) or peer pool (PPO, for Atari)
peerrl:
  stage: train-rl
  settings:
    steps: 3000  # a short run; experiments/ has the full ones
    seeds: 3
    noise: 0.3
  grid:
    reward: [noisy, peer]
  evaluate:
    episodes: 10

# peerpl study, with each view first trained on the undertrained demonstrations
cotrain:
  stage: cotrain
  settings:
    steps: 4096  # a short run too
    pretrain: {steps: 500}
  grid:
    method: [single, peer]
  evaluate:
    episodes: 10
