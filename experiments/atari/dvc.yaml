# The whole of the paper's Atari protocol. Only `lift` has been run; each game's own folder has a part of the rest.
stages:
  lift:  # It reads those folders' metrics. As dependencies, they would start hours of training.
    cmd: ../run lift.py
    always_changed: true
    deps: [lift.py, ../code.txt]
    metrics:
      - lift.json:
          cache: false
  expert:
    foreach: ${experts_steps}
    do:
      cmd: >-
        ../run -m peerpl_cli train-expert --env ${key} --steps ${item} --config params.yaml --section ppo
        --out out/${key}/expert.safetensors --log out/${key}/expert.csv
      params: [ppo]
      deps: [../code.txt]
      outs:
        - out/${key}/expert.safetensors
        - out/${key}/expert.csv
  converged:
    foreach: ${games}
    do:
      cmd: >-
        ../run -m peerpl_cli train-expert --env ${item} --steps ${ppo.schedule_steps} --config params.yaml
        --section ppo --out out/${item}/converged.safetensors --log out/${item}/converged.csv
      params: [ppo]
      deps: [../code.txt]
      outs:
        - out/${item}/converged.safetensors
        - out/${item}/converged.csv
  score:
    matrix:
      game: ${games}
      policy: [expert, converged]
      mode: [sampled, greedy]
    cmd: >-
      ../run -m peerpl_cli evaluate out/${item.game}/${item.policy}.safetensors --mode ${item.mode} --episodes 102
      --out out/${item.game}/${item.policy}-${item.mode}.json
    deps:
      - out/${item.game}/${item.policy}.safetensors
    outs:
      - out/${item.game}/${item.policy}-${item.mode}.json
  record:
    foreach: ${games}
    do:
      cmd: >-
        ../run -m peerpl_cli record out/${item}/expert.safetensors --config params.yaml --section record
        --out out/${item}/demos.h5
      params: [record]
      deps:
        - out/${item}/expert.safetensors
      outs:
        - out/${item}/demos.h5
  clone:
    matrix:
      game: ${games}
      seed: ${seeds}
      xi: ${xis}
    cmd: ../run clone.py out/${item.game} ${item.xi} ${item.seed}
    params: [clone, selection, reported]
    deps:
      - clone.py
      - out/${item.game}/demos.h5
    outs:
      - out/${item.game}/clones/${item.xi}-${item.seed}
  pong-only:
    matrix:
      seed: ${seeds}
      xi: ${pong_only}
    cmd: ../run clone.py out/Pong ${item.xi} ${item.seed}
    params: [clone, sqil, selection, reported]
    deps: [clone.py, out/Pong/demos.h5]
    outs:
      - out/Pong/clones/${item.xi}-${item.seed}
  summary:
    cmd: ../run summarise.py out/Pong out/Boxing out/Enduro out/Freeway
    deps: [summarise.py, ../summaries.py, out]
    metrics:
      - metrics.json:
          cache: false
    outs:
      - figure.png:
          cache: false
