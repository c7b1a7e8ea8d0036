# Table A2 and Figure A1, and the other forms of the peer term beside them.
stages:
  table:
    cmd: ../run -m peerpl_cli study params.yaml --section table --out out/table
    params: [table]
    deps: [../code.txt]
    outs:
      - out/table:
          persist: true
  forms:
    cmd: ../run -m peerpl_cli study params.yaml --section forms --out out/forms
    params: [forms]
    deps: [../code.txt]
    outs:
      - out/forms:
          persist: true
  summary:
    cmd: ../run summarise.py
    deps: [summarise.py, ../summaries.py, out/table, out/forms]
    metrics:
      - metrics.json:
          cache: false
    outs:
      - figure.png:
          cache: false
