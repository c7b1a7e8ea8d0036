# Theorem A2: the samples that phased value iteration needs, against 1 / (1 - e- - e+)^2.
stages:
  measure:
    cmd: ../run measure.py
    params:
      - params.yaml:
    deps: [measure.py, ../summaries.py, ../code.txt]
    metrics:
      - metrics.json:
          cache: false
    outs:
      - figure.png:
          cache: false
