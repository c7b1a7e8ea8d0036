# Whether bfloat16 costs any return, in cloning, PPO and co-training. Without hardware for it, torch emulates it.
stages:
  measure:
    cmd: ../run measure.py
    params:
      - params.yaml:
    deps: [measure.py, catch.py, ../summaries.py, ../code.txt]
    metrics:
      - metrics.json:
          cache: false
