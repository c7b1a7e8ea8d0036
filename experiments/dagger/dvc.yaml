# BC, PeerBC, DAgger and Peer-DAgger on CartPole, from a teacher whose actions are biased.
stages:
  measure:
    cmd: ../run measure.py
    params:
      - params.yaml:
    deps: [measure.py, ../summaries.py, ../code.txt]
    metrics:
      - metrics.json:
          cache: false
