# Figures A2 and A3: constant values of xi, and one that decays.
stages:
  sweep:
    cmd: ../run -m peerpl_cli study params.yaml --section sweep --out out/sweep
    params: [sweep]
    deps: [../code.txt]
    outs:
      - out/sweep:
          persist: true
  decay:
    cmd: ../run -m peerpl_cli study params.yaml --section decay --out out/decay
    params: [decay]
    deps: [../code.txt]
    outs:
      - out/decay:
          persist: true
  baseline:
    cmd: ../run -m peerpl_cli study params.yaml --section baseline --out out/baseline
    params: [baseline]
    deps: [../code.txt]
    outs:
      - out/baseline:
          persist: true
  summary:
    cmd: ../run summarise.py
    deps: [summarise.py, ../summaries.py, out/sweep, out/decay, out/baseline]
    metrics:
      - metrics.json:
          cache: false
    outs:
      - figure.png:
          cache: false
