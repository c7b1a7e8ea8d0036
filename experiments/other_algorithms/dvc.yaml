# The peer term in the algorithms that the paper gives but does not measure.
stages:
  q_learning:
    cmd: ../run -m peerpl_cli study params.yaml --section q_learning --out out/q_learning
    params: [q_learning]
    deps: [../code.txt]
    outs:
      - out/q_learning:
          persist: true
  reinforce:
    cmd: ../run -m peerpl_cli study params.yaml --section reinforce --out out/reinforce
    params: [reinforce]
    deps: [../code.txt]
    outs:
      - out/reinforce:
          persist: true
  ppo:
    cmd: ../run -m peerpl_cli study params.yaml --section ppo --out out/ppo
    params: [ppo]
    deps: [../code.txt]
    outs:
      - out/ppo:
          persist: true
  summary:
    cmd: ../run summarise.py
    deps: [summarise.py, ../summaries.py, out/q_learning, out/reinforce, out/ppo]
    metrics:
      - metrics.json:
          cache: false
