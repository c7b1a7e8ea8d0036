# Weak expert -> demonstrations -> clones -> report. The settings are in params.yaml.
# A stage depends on the packages that it imports; tests/project/test_dvc_deps.py keeps the lists true.
vars:
  - src: pipeline/peerpl

stages:
  modules:
    cmd: cli/stage sources > data/modules.txt  # those of PEERPL_IMPORT, and the local ones that they load
    always_changed: true
    outs: [data/modules.txt]

  expert:
    cmd: >-
      cli/stage train-expert --env "${env}" --config params.yaml --section expert
      --out data/expert/policy.safetensors --log data/expert/curve.csv
    params: [env, expert]
    deps: [data/modules.txt, cli, serving/peerpl_serve,
           "${src}/compat.py", "${src}/config", "${src}/demos", "${src}/envs", "${src}/errors.py",
           "${src}/objectives", "${src}/offline", "${src}/online", "${src}/policies", "${src}/runtime"]
    outs: [data/expert/policy.safetensors, data/expert/curve.csv]

  score-expert:
    cmd: >-
      cli/stage evaluate data/expert/policy.safetensors --config params.yaml --section clone.evaluate
      --out data/expert/scores.json
    params: [clone.evaluate]
    deps: [data/expert/policy.safetensors, data/modules.txt, cli, serving/peerpl_serve,
           "${src}/compat.py", "${src}/config", "${src}/demos", "${src}/envs", "${src}/errors.py",
           "${src}/evaluation", "${src}/objectives", "${src}/policies", "${src}/runtime"]
    outs: [data/expert/scores.json]

  record:
    foreach: ${demonstrators}
    do:
      cmd: >-
        cli/stage record data/expert/policy.safetensors --config params.yaml
        --section "demonstrators.${key}" --out "data/demos/${key}.h5"
      params: ["demonstrators.${key}"]
      deps: [data/expert/policy.safetensors, data/modules.txt, cli, serving/peerpl_serve,
             "${src}/compat.py", "${src}/config", "${src}/demos", "${src}/envs", "${src}/errors.py",
             "${src}/evaluation", "${src}/objectives", "${src}/policies", "${src}/runtime"]
      outs: ["data/demos/${key}.h5"]

  # A study's folder is kept between runs: the study itself knows which of its runs still hold.
  clone:
    foreach: ${demonstrators}
    do:
      cmd: >-
        cli/stage study params.yaml --section clone --input "data/demos/${key}.h5"
        --out "data/clones/${key}"
      params: [clone]
      deps: ["data/demos/${key}.h5", data/modules.txt, cli, serving/peerpl_serve,
             "${src}/auditing", "${src}/compat.py", "${src}/config", "${src}/demos", "${src}/envs",
             "${src}/errors.py", "${src}/evaluation", "${src}/execution", "${src}/objectives",
             "${src}/offline", "${src}/policies", "${src}/reports", "${src}/runtime", "${src}/selection",
             "${src}/studies"]
      outs:
        - data/clones/${key}: {persist: true}

  peerrl:
    cmd: cli/stage study params.yaml --section peerrl --input data/demos/undertrained.h5 --out data/peerrl
    params: [peerrl]
    deps: [data/demos/undertrained.h5, data/modules.txt, cli, serving/peerpl_serve,
           "${src}/compat.py", "${src}/config", "${src}/demos", "${src}/envs", "${src}/errors.py",
           "${src}/evaluation", "${src}/execution", "${src}/objectives", "${src}/offline", "${src}/online",
           "${src}/policies", "${src}/reports", "${src}/rewards", "${src}/runtime", "${src}/studies"]
    outs:
      - data/peerrl: {persist: true}

  cotrain:
    cmd: cli/stage study params.yaml --section cotrain --input data/demos/undertrained.h5 --out data/cotrain
    params: [cotrain]
    deps: [data/demos/undertrained.h5, data/modules.txt, cli, serving/peerpl_serve,
           "${src}/compat.py", "${src}/config", "${src}/demos", "${src}/envs", "${src}/errors.py",
           "${src}/evaluation", "${src}/execution", "${src}/objectives", "${src}/offline", "${src}/online",
           "${src}/policies", "${src}/reports", "${src}/runtime", "${src}/studies"]
    outs:
      - data/cotrain: {persist: true}

  report:
    cmd: >-
      cli/report --out data/report/report.html --metrics data/report/metrics.json
      --records data/report/returns.json --quiet
    params: [demonstrators]
    deps: [data/expert, data/demos, data/clones, data/peerrl, data/cotrain, cli, serving/peerpl_serve,
           "${src}/compat.py", "${src}/config", "${src}/demos", "${src}/envs", "${src}/errors.py",
           "${src}/evaluation", "${src}/evidence", "${src}/objectives", "${src}/policies", "${src}/reports",
           "${src}/runtime"]
    outs: [data/report/report.html, data/report/metrics.json, data/report/returns.json]

metrics:
  - data/report/metrics.json

plots:
  - Return against xi:
      template: .dvc/plots/return_against_xi.json
      x: xi
      y: {data/report/returns.json: return}
  - Expert's training return:
      x: step
      y: {data/expert/curve.csv: return}
  - Expert's entropy:
      x: step
      y: {data/expert/curve.csv: entropy}
