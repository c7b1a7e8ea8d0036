# Practice in a simulator beside stable-baselines3's SAC, and the rewards of PeerRL on continuous actions.
stages:
  practise:
    matrix:
      log: [hopper, halfcheetah]
      seed: ${seeds}
    cmd: ../run measure.py practise ${item.log} ${item.seed}
    params: [steps, episodes]
    deps: [measure.py, "../beyond/out/${item.log}-${item.seed}", ../code.txt]
    outs:
      - out/figures/practise-${item.log}-${item.seed}.json
  sac:
    matrix:
      log: [hopper, halfcheetah]
      seed: ${sac_seeds}
    cmd: ../run measure.py sac ${item.log} ${item.seed}
    params: [logs, steps, episodes]
    deps: [measure.py, ../code.txt]
    outs:
      - out/figures/sac-${item.log}-${item.seed}.json
  noisy:
    matrix:
      reward: ${rewards}
      seed: ${seeds}
    cmd: ../run measure.py noisy ${item.reward} ${item.seed}
    params: [noisy, episodes]
    deps: [measure.py, ../code.txt]
    outs:
      - out/figures/noisy-${item.reward}-${item.seed}.json
  summary:
    cmd: ../run summarise.py
    deps: [summarise.py, ../summaries.py, out/figures]
    metrics:
      - metrics.json:
          cache: false
