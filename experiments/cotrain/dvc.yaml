# Co-training on the two vector tasks, and the first half of a run on Pong.
# pong.yaml and breakout.yaml have the whole runs, for `peerpl cotrain --config`.
stages:
  select:
    cmd: ../run -m peerpl_cli study params.yaml --section select --out out/select
    params: [select]
    deps: [../code.txt]
    outs:
      - out/select:
          persist: true
  choose:
    cmd: ../run select_xi.py
    params: [compare]
    deps: [select_xi.py, ../summaries.py, out/select]
    outs: [out/studies]
    metrics:
      - selection.json:
          cache: false
  compare:
    foreach: ${select.grid.env}
    do:
      cmd: ../run -m peerpl_cli study out/studies/${item}.json --out out/compare/${item}
      deps: [out/studies, ../code.txt]
      outs:
        - out/compare/${item}:
            persist: true
  summary:
    cmd: ../run summarise.py
    deps: [summarise.py, ../summaries.py, selection.json, out/compare]
    metrics:
      - metrics.json:
          cache: false
    outs:
      - figure.png:
          cache: false
  pong:
    cmd: ../run -m peerpl_cli study params.yaml --section pong --threads 1 --out out/pong
    params: [pong]
    deps: [../code.txt]
    outs:
      - out/pong:
          persist: true
  pong-summary:
    cmd: ../run summarise_pong.py
    deps: [summarise_pong.py, ../summaries.py, out/pong]
    metrics:
      - pong.json:
          cache: false
    outs:
      - pong.png:
          cache: false
