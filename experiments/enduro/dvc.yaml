# One game from scratch: a weak expert, 100 episodes of it, and BC against PeerBC. Training resumes.
stages:
  expert:
    cmd: >-
      ../run -m peerpl_cli train-expert --config params.yaml --section expert
      --out out/expert.safetensors --log out/expert.csv
    params: [expert]
    deps: [../code.txt]
    outs: [out/expert.safetensors, out/expert.csv]
  score-expert:
    foreach: ${experts_episodes}
    do:
      cmd: >-
        ../run -m peerpl_cli evaluate out/expert.safetensors --mode ${key} --episodes ${item} --num-envs 20
        --out out/expert-${key}.json
      deps: [out/expert.safetensors, ../code.txt]
      outs:
        - out/expert-${key}.json
  record:
    cmd: ../run -m peerpl_cli record out/expert.safetensors --config params.yaml --section record --out out/demos.h5
    params: [record]
    deps: [out/expert.safetensors, ../code.txt]
    outs: [out/demos.h5]
  clone:
    matrix:
      seed: ${seeds}
      xi: ${xis}
    cmd: ../run ../atari/clone.py out ${item.xi} ${item.seed}
    params: [clone, selection, reported]
    deps: [../atari/clone.py, out/demos.h5, ../code.txt]
    outs:
      - out/clones/${item.xi}-${item.seed}
  screen:
    cmd: >-
      ../run -m peerpl_cli compare out/demos.h5 --config params.yaml --section screen
      --trunk out/clones/0-0/${clone.steps}.safetensors --out out/screen
    params: [screen]
    deps: [out/demos.h5, out/clones/0-0, ../code.txt]
    outs:
      - out/screen:
          persist: true
  summary:
    cmd: ../run ../atari/summarise.py out
    deps: [../atari/summarise.py, ../summaries.py, out]
    metrics:
      - metrics.json:
          cache: false
    outs:
      - figure.png:
          cache: false
