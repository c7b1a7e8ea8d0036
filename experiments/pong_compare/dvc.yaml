# `compare` with its defaults on a second Pong expert, and an ablation of sharpening. Training resumes.
stages:
  expert:
    cmd: ../run -m peerpl_cli train-expert --config params.yaml --section expert --out out/expert.safetensors
    params: [expert]
    deps: [../code.txt]
    outs: [out/expert.safetensors]
  record:
    cmd: ../run -m peerpl_cli record out/expert.safetensors --config params.yaml --section record --out out/demos.h5
    params: [record]
    deps: [out/expert.safetensors, ../code.txt]
    outs: [out/demos.h5]
  compare:
    cmd: ../run -m peerpl_cli compare out/demos.h5 --out out/compare
    deps: [out/demos.h5, ../code.txt]
    outs:
      - out/compare:
          persist: true
  ablate:
    cmd: ../run ablate.py
    params: [ablation]
    deps: [ablate.py, ../summaries.py, out/expert.safetensors, out/compare, ../code.txt]
    metrics:
      - metrics.json:
          cache: false
