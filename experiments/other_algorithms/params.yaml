# In each study, the peer reward at xi = 0 is the noisy baseline.
q_learning:
  stage: train-rl
  settings: {env: RandomMDP-v0, algo: q-learning, noise: 0.3, steps: 20000, seeds: 40}
  grid:
    xi: [0, 0.2, 1]
  evaluate: null

reinforce:
  stage: train-rl
  settings: {env: CartPole-v0, algo: reinforce, noise: 0.3, steps: 20000, seeds: 10}
  grid:
    xi: [0, 0.2, 1]
  evaluate: null

ppo:
  stage: train-rl
  settings: {env: CartPole-v0, algo: ppo, noise: 0.3, steps: 20480, seeds: 5}
  grid:
    xi: [0, 0.2, 1]
  evaluate: null
