# How close the audit's estimates come to noise that was injected into a greedy expert's labels.
stages:
  measure:
    cmd: ../run measure.py
    params:
      - params.yaml:
    deps: [measure.py, ../summaries.py, ../code.txt]
    metrics:
      - metrics.json:
          cache: false
