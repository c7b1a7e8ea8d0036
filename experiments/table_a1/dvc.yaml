# Table A1.
stages:
  table:
    cmd: ../run -m peerpl_cli tie-breaking --config params.yaml --out metrics.json
    params:
      - params.yaml:
    deps: [../code.txt]
    metrics:
      - metrics.json:
          cache: false
