# A default `compare` on locomotion and on decisions, beside rivals that get as much CPU time as it took.
stages:
  locomotion:
    matrix:
      log: [halfcheetah, hopper, hopper-random]
      seed: ${seeds}
    cmd: ../run measure.py ${item.log} ${item.seed}
    params: [zoo, "locomotion.${item.log}"]
    deps: [measure.py, ../weak/out/demos/hopper, ../code.txt]
    outs:
      - out/${item.log}-${item.seed}:
          persist: true
  decisions:
    matrix:
      log: ${decisions}
      seed: ${seeds}
    cmd: ../run measure.py ${item.log} ${item.seed}
    params: [rows]
    deps: [measure.py, ../truth/tasks.py, ../truth/cases.py, ../code.txt]
    outs:
      - out/${item.log}-${item.seed}:
          persist: true
  d3rlpy:
    matrix:
      log: [halfcheetah, hopper, hopper-random]
      seed: ${rival_seeds}
      name: ${algorithms}
    cmd: ../run rival.py ${item.log} ${item.seed} ${item.name}
    params: [requirements]
    deps: [rival.py, d3rlpy_run.py, ../d3rlpy_files.py, "out/${item.log}-${item.seed}"]
    outs:
      - out/others/${item.log}-${item.seed}-${item.name}.json
  vowpal-wabbit:
    matrix:
      log: ${decisions}
      seed: ${seeds}
    cmd: ../run rival.py ${item.log} ${item.seed} VowpalWabbit
    params: [requirements]
    deps: [rival.py, vw_run.py, "out/${item.log}-${item.seed}"]
    outs:
      - out/others/${item.log}-${item.seed}-VowpalWabbit.json
  summary:
    cmd: ../run summarise.py
    deps: [summarise.py, ../summaries.py, out]
    metrics:
      - metrics.json:
          cache: false
