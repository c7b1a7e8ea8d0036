# Whether `compare` and `evaluate --demos` tell the truth without a simulator, on tasks whose truth is known.
stages:
  measure:
    foreach: ${logs}
    do:
      cmd: ../run measure.py ${key}
      params:
        - first_seed
        - logs.${key}
      deps: [measure.py, cases.py, tasks.py, ../code.txt]
      outs:
        - out/${key}
  summary:
    cmd: ../run summarise.py
    deps: [summarise.py, ../summaries.py, out]
    metrics:
      - metrics.json:
          cache: false
