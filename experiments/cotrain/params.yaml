# xi is chosen here, on seeds that are not reported.
select:
  stage: cotrain
  settings: {method: peer}
  grid:
    env: [Acrobot-v1, CartPole-v0]
    xi: [0.2, 0.5, 1]
    seed: [100, 101]
  evaluate: null

# select_xi.py adds each environment's xi to these, in out/studies/ENV.json.
compare:
  stage: cotrain
  grid:
    method: [single, copier, peer]
    seed: [0, 1, 2, 3, 4]
  evaluate: {episodes: 20}

# The run of pong.yaml, on the same schedule, stopped after 1300 of its 2600 iterations.
pong:
  stage: cotrain
  settings: {env: Pong, steps: 1331200, schedule_steps: 2662400, exchange_start: 1000, xi: 0.5}
  grid:
    method: [single, peer]
    seed: [0]
  evaluate: {episodes: 20}
