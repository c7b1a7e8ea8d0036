# Whether `evaluate --demos` tells the truth about policies whose gain is known.
stages:
  measure:
    cmd: ../run measure.py
    params: [seeds]
    deps: [measure.py, cases.py, tasks.py, ../summaries.py, ../code.txt]
    outs: [out]
    metrics:
      - metrics.json:
          cache: false
