# Each task has three PPO experts, stopped at different points, and a rate of biased noise for one action.
tasks:
  cartpole:
    ppo: {env: CartPole-v1}
    good: {target_return: 400}
    weak: {target_return: 80}
    biased: {"1": 0.5}
    levels: {values: [-1, 1], bins: null}
  acrobot:
    ppo: {env: Acrobot-v1}
    good: {target_return: -100}
    weak: {target_return: -300}
    biased: {"2": 0.5}
    levels: {values: [-1, 0], bins: null}
  pendulum:
    ppo: {env: Pendulum-v1, bins: 11, gamma: 0.9, lr: 0.002, batch_size: 256}
    good: {target_return: -250}
    weak: {target_return: -800}
    biased: {"10": 0.5}
    levels: {values: [-16, 0], bins: 17}

# Its two experts stop at these returns. The good one has a share of its executed actions drawn at random.
hopper:
  env: Hopper-v4
  ppo: {n_steps: 256}  # for each of 8 environments, so that all is as by default
  weak: 700
  good: 2500
  random: 0.3
  steps: 60000
  more_seeds: [1, 2, 3]  # of further files with random actions, for ../beyond

recording:
  seed: 100
  episodes: 100
  symmetric: 0.4
  noisy_rewards: 0.3
  mixed: {good: 20, weak: 40, untrained: 40}

demonstrators: [undertrained, symmetric, biased, mixed]

# peerpl compare, with its defaults. The whole table adds the choice without a simulator.
compare:
  seed: 110
  whole_table: true

# The weights of the peer reward in the critic. The control is the comparison of the noisy-reward file.
peer_reward:
  xis: [0.2]

# The rival, with its defaults. torch goes first, so that both sides use the same build.
d3rlpy:
  requirements: [torch==2.13.0, d3rlpy==2.8.1]
  algorithms:
    pendulum: [IQL]
    cartpole: [DiscreteBCQ, DiscreteCQL]
    acrobot: [DiscreteBCQ, DiscreteCQL]

# Theorem A3: N steps drawn from the good CartPole expert, whose actions are flipped at these two rates
bound:
  flips: [0.1, 0.3]
  sizes: [100, 300, 1000, 3000, 10000, 30000]
  xis: [0, 0.5, 1]
  seeds: 5
  delta: 0.05

# A default train-bc on the good greedy experts, and for Pendulum on a hand-written rule, scored on other starts
clean:
  episodes: 100
  scored: 50
  seeds: 5
