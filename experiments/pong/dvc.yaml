# Pong from scratch: a weak expert, 100 episodes of it, and BC against PeerBC. Every stage resumes.
stages:
  expert:
    cmd: >-
      ../run -m peerpl_cli train-expert --config params.yaml --section expert
      --out out/expert.safetensors --log out/expert.csv
    params: [expert]
    deps: [../code.txt]
    outs: [out/expert.safetensors, out/expert.csv]
  score-expert:
    cmd: >-
      ../run -m peerpl_cli evaluate out/expert.safetensors --config params.yaml --section clone.evaluate
      --out out/expert.json
    params: [clone.evaluate]
    deps: [out/expert.safetensors, ../code.txt]
    outs: [out/expert.json]
  record:
    cmd: ../run -m peerpl_cli record out/expert.safetensors --config params.yaml --section record --out out/demos.h5
    params: [record]
    deps: [out/expert.safetensors, ../code.txt]
    outs: [out/demos.h5]
  clone:
    cmd: ../run -m peerpl_cli study params.yaml --section clone --input out/demos.h5 --out out/clones
    params: [clone]
    deps: [out/demos.h5, ../code.txt]
    outs:
      - out/clones:
          persist: true
  summary:
    cmd: ../run ../atari/summarise.py out
    deps: [../atari/summarise.py, ../summaries.py, out/expert.safetensors, out/expert.json, out/demos.h5, out/clones]
    metrics:
      - metrics.json:
          cache: false
    outs:
      - figure.png:
          cache: false
