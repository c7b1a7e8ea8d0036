# The paper's Atari protocol. It needs a GPU, and has not been run; ../pong is the part that two cores can do.
stages:
  expert:
    foreach: ${games}
    do:
      cmd: >-
        ../run -m peerpl_cli train-expert --env ${key} --steps ${item.steps} --config params.yaml --section ppo
        --out out/${key}/expert.safetensors
      params: [ppo]
      deps: [../code.txt]
      outs:
        - out/${key}/expert.safetensors
  converged:
    foreach: ${games}
    do:
      cmd: >-
        ../run -m peerpl_cli train-expert --env ${key} --steps ${ppo.schedule_steps} --config params.yaml
        --section ppo --out out/${key}/converged.safetensors
      params: [ppo]
      deps: [../code.txt]
      outs:
        - out/${key}/converged.safetensors
  score-expert:
    foreach: ${games}
    do:
      cmd: >-
        ../run -m peerpl_cli evaluate out/${key}/expert.safetensors --config params.yaml --section evaluate
        --out out/${key}/expert.json
      params: [evaluate]
      deps:
        - out/${key}/expert.safetensors
      outs:
        - out/${key}/expert.json
  score-converged:
    foreach: ${games}
    do:
      cmd: >-
        ../run -m peerpl_cli evaluate out/${key}/converged.safetensors --config params.yaml --section evaluate
        --out out/${key}/converged.json
      params: [evaluate]
      deps:
        - out/${key}/converged.safetensors
      outs:
        - out/${key}/converged.json
  record:
    foreach: ${games}
    do:
      cmd: >-
        ../run -m peerpl_cli record out/${key}/expert.safetensors --config params.yaml --section record
        --out out/${key}/demos.h5
      params: [record]
      deps:
        - out/${key}/expert.safetensors
      outs:
        - out/${key}/demos.h5
  clone:
    foreach: ${games}
    do:
      cmd: ../run clone.py ${key}
      params:
        - games.${key}.xis
        - clone
        - seeds
        - evaluate
      deps:
        - clone.py
        - out/${key}/demos.h5
        - ../code.txt
      outs:
        - out/${key}/clones:
            persist: true
  sqil:
    cmd: ../run clone.py Pong sqil
    params: [sqil, seeds, evaluate]
    deps: [clone.py, out/Pong/demos.h5, ../code.txt]
    outs:
      - out/Pong/sqil:
          persist: true
  summary:
    cmd: ../run summarise.py out/Pong out/Boxing out/Enduro out/Freeway
    deps: [summarise.py, ../summaries.py, out]
    metrics:
      - metrics.json:
          cache: false
    outs:
      - figure.png:
          cache: false
