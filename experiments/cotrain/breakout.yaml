# PeerCT on Breakout at the paper's scale: 4000 iterations, with the exchange after 1000. The rest of D.2 is the default.
#   peerpl cotrain --config breakout.yaml --method single|copier|peer --seed S --out out/breakout/NAME
env: Breakout
steps: 4096000
exchange_start: 1000
xi: 0.5
