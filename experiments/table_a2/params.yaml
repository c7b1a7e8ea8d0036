table:
  stage: train-rl
  settings: {env: CartPole-v0, preset: table-a2, xi: 0.2, seeds: 10}
  grid:
    algo: [dqn, dueling-dqn]
    reward: ["true", noisy, surrogate, peer]
    noise: [0.1, 0.2, 0.3, 0.4]
  evaluate: null

forms:
  stage: train-rl
  settings: {env: CartPole-v0, preset: table-a2, xi: 0.2, seeds: 10, reward: peer}
  grid:
    algo: [dqn, dueling-dqn]
    peer_form: [target, one-step, control]
    noise: [0.1, 0.2, 0.3, 0.4]
  evaluate: null
