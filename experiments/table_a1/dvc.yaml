# Table A1.
stages:
  table:
    cmd: ../run -m peerpl_cli tie-breaking --config params.yaml --out metrics.json
    params:
      - params.yaml:
    deps: [../../pipeline/peerpl, ../../cli/peerpl_cli]
    metrics:
      - metrics.json:
          cache: false
