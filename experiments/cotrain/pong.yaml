# PeerCT on Pong at the paper's scale: 2600 iterations, with the exchange after 1000. The rest of D.2 is the default.
#   peerpl cotrain --config pong.yaml --method single|copier|peer --seed S --out out/pong/NAME
env: Pong
steps: 2662400
exchange_start: 1000
xi: 0.5
