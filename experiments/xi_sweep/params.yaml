sweep:
  stage: train-rl
  settings: {env: CartPole-v0, preset: table-a2, algo: dqn, reward: peer, seeds: 10}
  grid:
    xi: [0, 0.1, 0.2, 0.3, 0.4]  # xi = 0 is the two-step control
    noise: [0.1, 0.2, 0.3, 0.4]
  evaluate: null

decay:
  stage: train-rl
  settings: {env: CartPole-v0, preset: table-a2, algo: dqn, reward: peer, seeds: 10,
             xi: 0.4, xi_final: 0.1}
  grid:
    xi_schedule: [linear]
    noise: [0.1, 0.2, 0.3, 0.4]
  evaluate: null

baseline:
  stage: train-rl
  settings: {env: CartPole-v0, preset: table-a2, algo: dqn, seeds: 10}
  grid:
    reward: [noisy]
    noise: [0.1, 0.2, 0.3, 0.4]
  evaluate: null
