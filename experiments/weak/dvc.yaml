# The weak-demonstration benchmark: `compare` on four tasks and several kinds of demonstrator, beside d3rlpy.
stages:
  demos:
    foreach: ${tasks}
    do:
      cmd: ../run make_demos.py ${key}
      params:
        - tasks.${key}
        - recording
      deps: [make_demos.py, ../code.txt]
      outs:
        - out/demos/${key}
  hopper:
    cmd: ../run make_hopper.py
    params: [hopper, recording.seed]
    deps: [make_hopper.py, ../code.txt]
    outs:
      - out/demos/hopper
  compare:
    matrix:
      task: [cartpole, acrobot, pendulum]
      kind: [undertrained, symmetric, biased, mixed]
    cmd: >-
      ../run -m peerpl_cli compare
      out/demos/${item.task}/${item.kind}.h5 --config params.yaml --section compare
      --out out/compare/${item.task}-${item.kind}
    params: [compare]
    deps:
      - out/demos/${item.task}/${item.kind}.h5
      - ../code.txt
    outs:
      - out/compare/${item.task}-${item.kind}
  compare_hopper:
    foreach: [undertrained, random]
    do:
      cmd: >-
        ../run -m peerpl_cli compare out/demos/hopper/${item}.h5
        --config params.yaml --section compare --out out/compare/hopper-${item}
      params: [compare]
      deps: [out/demos/hopper, ../code.txt]
      outs:
        - out/compare/hopper-${item}
  peer_reward:
    cmd: ../run peer_reward.py
    params: [compare, peer_reward]
    deps: [peer_reward.py, out/demos/cartpole, out/demos/acrobot, out/demos/pendulum, ../code.txt]
    outs:
      - out/peer_reward:
          persist: true
    metrics:
      - peer_reward.json:
          cache: false
  d3rlpy:
    cmd: ../run d3rlpy_all.py
    params: [d3rlpy, demonstrators]
    deps: [d3rlpy_all.py, d3rlpy_run.py, ../d3rlpy_files.py, out/demos/cartpole, out/demos/acrobot, out/demos/pendulum]
    outs:
      - out/d3rlpy
    metrics:
      - d3rlpy.json:
          cache: false
  summary:
    cmd: ../run summarise.py
    params: [tasks, demonstrators]
    deps: [summarise.py, ../summaries.py, out/compare, d3rlpy.json]
    metrics:
      - metrics.json:
          cache: false
    outs:
      - figure.png:
          cache: false
  bound:
    cmd: ../run bound.py
    params: [bound]
    deps: [bound.py, ../summaries.py, out/demos/cartpole, ../code.txt]
    metrics:
      - bound.json:
          cache: false
    outs:
      - bound.png:
          cache: false
  clean:
    cmd: ../run clean.py
    params: [tasks, clean]
    deps: [clean.py, ../summaries.py, out/demos/cartpole, out/demos/acrobot, ../code.txt]
    metrics:
      - clean.json:
          cache: false
