# What curate and the weights recover when a third of PushT's episodes are spoiled, and there are no rewards.
stages:
  operators:  # and whether the ranking finds the good one of four scripted operators
    cmd: ../run operators.py
    params: [operators]
    deps: [operators.py, ../summaries.py, ../code.txt]
    metrics:
      - operators.json:
          cache: false
  spoil:
    cmd: ../run spoil.py
    params: [source, spoil, seeds]
    deps: [spoil.py, "${source}", ../code.txt]
    outs: [out/files]
  measure:
    cmd: ../run measure.py
    params: [clone, xi, seeds, episodes]
    deps: [measure.py, ../summaries.py, out/files]
    metrics:
      - metrics.json:
          cache: false
