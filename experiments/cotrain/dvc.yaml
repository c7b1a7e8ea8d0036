# Co-training on the two vector tasks. pong.yaml and breakout.yaml are for `peerpl cotrain --config`.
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
