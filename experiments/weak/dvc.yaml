# The weak-demonstration benchmark: `compare` on three tasks and four kinds of demonstrator.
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
  compare:
    matrix:
      task: [cartpole, acrobot, pendulum]
      kind: ${demonstrators}
    cmd: >-
      ../run -m peerpl_cli compare out/demos/${item.task}/${item.kind}.h5 --config params.yaml
      --section compare --out out/compare/${item.task}-${item.kind}
    params: [compare]
    deps:
      - out/demos/${item.task}/${item.kind}.h5
      - ../code.txt
    outs:
      - out/compare/${item.task}-${item.kind}:
          persist: true
  summary:
    cmd: ../run summarise.py
    params: [tasks, demonstrators]
    deps: [summarise.py, ../summaries.py, out/compare]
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
